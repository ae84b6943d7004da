import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { type Entry, EntrySchema, PermissionDecidedSchema, PinSchema, QueuedRunSchema } from '#log';
import { CompletionSchema, FinishReason, IfBusy, type Part, StopReason } from '#proto';
import type { Wait } from '../../src/loop/decide.js';
import { Draft } from '../../src/loop/draft.js';
import { type EventKind, eventsOf, shownBy } from '../../src/loop/events.js';
import { abortRun, attachExecutor, decidePermission, requestRun, submitToolResult } from '../../src/loop/inputs.js';
import { partOf } from '../../src/loop/messages.js';
import { endModelCall, type ModelOutcome } from '../../src/loop/model-outcome.js';
import { type LogRecord, record, type ToolOutcome, toolFinished } from '../../src/loop/records.js';
import { Renderer } from '../../src/loop/render.js';
import { attemptOf, callsOf, emptySession, hasOwnerWork, type SessionState } from '../../src/loop/state.js';
import type { Surroundings } from '../../src/loop/surroundings.js';
import { validate } from '../../src/tools/schema.js';
import { reload } from './reload.js';

export const tools = [
  { name: 'read', readOnly: true },
  { name: 'put', idempotent: true },
  { name: 'pay', inputSchemaJson: '{"type":"object","properties":{"cents":{"type":"integer"}}}', timeoutMs: 1000 },
  { name: 'wipe', dangerous: true },
  { name: 'deploy', stopOnError: true },
];

export const succeeded: ToolOutcome = { outcome: { case: 'outputJson', value: '1' } };

export const replyOf = (parts: Part[], finishReason = FinishReason.COMPLETE): ModelOutcome => ({
  kind: 'reply',
  parts,
  done: create(CompletionSchema, { finishReason, usage: { inputTokens: 10n, outputTokens: 5n } }),
});

/** Plays a driver with no database, model or clock. An input that has nothing to act on does nothing. */
export class Simulation {
  state = emptySession;
  /** As they come back from storage. */
  readonly entries: Entry[] = [];
  wait: Wait = {};
  executorPresent = true;
  /** What the model call in flight has streamed. */
  shown: Part[] = [];
  private nowMs = 1_000_000;
  private serial = 0;
  private renderer = new Renderer();

  get records(): LogRecord[] {
    return this.entries.flatMap(({ records }) => records);
  }

  start({ text = 'Hi', settings = {}, model = {}, agent = '', ifBusy = IfBusy.QUEUE } = {}) {
    const pin = create(PinSchema, { agent, model, settings: { model: 'm', tools: { tools }, ...settings } });
    const input = [partOf({ case: 'text', value: text })];
    const run = create(QueuedRunSchema, { pin, input, request: { executorId: 'first' } });
    return this.commit((state) => requestRun(state, { sessionId: 's', run, ifBusy, by: 'test' }));
  }

  answer(outcome: ModelOutcome) {
    return this.commit((state, world) =>
      attemptOf(state)?.open ? endModelCall(state, outcome, world, this.renderer.providerIds(state)) : [],
    );
  }

  finishTool(outcome = succeeded, nth = 0) {
    return this.commit((state) => {
      const running = callsOf(state.run).filter(({ phase }) => phase === 'running');
      const { call, onHost } = running[nth % running.length] ?? {};
      if (!call) return [];
      const { turn, executorId } = state.run;
      return onHost
        ? [toolFinished(turn, call, outcome)]
        : submitToolResult(state, { turn, callId: call.id }, executorId, outcome);
    });
  }

  decide(decision: { approved: boolean; stop?: boolean }) {
    return this.commit((state) => {
      const callId = callsOf(state.run).find(({ phase }) => phase === 'asked')?.call.id;
      return callId
        ? decidePermission(state, state.run.turn, create(PermissionDecidedSchema, { callId, ...decision }))
        : [];
    });
  }

  /** The run in progress, or with `back`, one counted from the latest. */
  abort(back?: number) {
    return this.commit((state) =>
      abortRun(state, back === undefined ? (state.run?.turn ?? 0) : state.turns - back, 'test'),
    );
  }

  changeExecutor() {
    this.executorPresent = true;
    return this.commit((state) => attachExecutor(state, state.run?.turn ?? 0, `executor ${++this.serial}`, false));
  }

  /** The node dies, and another loads the log. */
  takeOver() {
    this.state = reload(this.entries);
    this.renderer = new Renderer();
    return this.commit((state) =>
      hasOwnerWork(state) ? [record(state.run.turn, { case: 'takenOver', value: {} })] : [],
    );
  }

  /** Moves the clock to the next deadline or retry. */
  passTime() {
    this.nowMs = Math.max(this.nowMs, this.wait.untilMs ?? 0);
    return this.commit(() => []);
  }

  /** A turn's events, as a watcher who comes later gets them. */
  events(turn = this.state.turns): EventKind[] {
    const deltas = { text: 'textDelta', reasoning: 'thinking' };
    const deltaOf = ({ kind }) =>
      deltas[kind.case] && kind.value ? { case: deltas[kind.case], value: { delta: kind.value } } : [];
    return this.records
      .filter((one) => one.turn === turn)
      .flatMap((one) => [...shownBy(one).flatMap(deltaOf), ...eventsOf(one)]);
  }

  /** One line an event. */
  transcript(turn?: number): string[] {
    return this.events(turn).map(({ case: kind, value }) => {
      const { step, attempt, delta, tool, error, code, stopReason } = value;
      const details = [step, attempt > 1 && 'again', delta, tool, error?.code, code, StopReason[stopReason]];
      return [kind, ...details].filter(Boolean).join(' ');
    });
  }

  private commit(input: (state: SessionState, world: Surroundings) => LogRecord[]): this {
    const world = this.surroundings();
    const draft = new Draft('s', this.state, this.nowMs);
    draft.add(input(draft.state, world));
    this.wait = draft.advance(world);
    if (draft.records.length === 0) return this;
    const entry = create(EntrySchema, { atMs: this.nowMs, base: draft.state.base, records: draft.records });
    this.entries.push(fromBinary(EntrySchema, toBinary(EntrySchema, entry)));
    this.state = { ...draft.state, head: this.state.head + 1 };
    if (draft.records.some(({ kind }) => kind.case === 'attemptStarted')) this.shown = [];
    return draft.endsTurn === undefined ? this : this.commit(() => []);
  }

  private surroundings(): Surroundings {
    return {
      nowMs: this.nowMs,
      faulted: false,
      mayStartWork: true,
      random: () => 0,
      hasExecutor: () => this.executorPresent,
      hasCallerKey: () => true,
      hasHostAgent: () => true,
      validate,
      render: (state, summarizes) => this.renderer.render(state, summarizes),
      newRequestId: () => `request ${++this.serial}`,
      grantSha256: () => new Uint8Array(32),
      interrupt: () => ({ shown: this.shown, sent: true }),
    };
  }
}
