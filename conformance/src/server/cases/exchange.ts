import { PassThrough } from 'node:stream';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { Code } from '@connectrpc/connect';
import type { ExchangeCallSchema, ExchangeReply, ExchangeResponse, RunFrame } from '#proto';
import { equal, like, present } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { Inbox } from '../../wire/inbox.js';
import { type Caller, output } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { RunStream } from '../run-stream.js';
import { type Fields, type Settings, silent } from '../script.js';
import { asking } from './permissions.js';

type Request = Fields<MessageInitShape<typeof ExchangeCallSchema>>['request'];

/** One Exchange stream. */
class Exchange {
  readonly inbox: Inbox<ExchangeResponse>;
  readonly #requests = new PassThrough({ objectMode: true });

  constructor(private readonly t: Caller) {
    this.inbox = new Inbox(t.trial, (options) => t.agents.exchange(this.#requests, options));
    t.trial.defer(() => this.halfClose());
  }

  send(id: number, request: Request): void {
    this.#requests.write({ calls: [{ id, request }] });
  }

  halfClose(): void {
    this.#requests.end();
  }

  replies(id: number): ExchangeReply[] {
    return this.inbox.items.flatMap(({ replies }) => replies.filter((reply) => reply.id === id));
  }

  /** Waits for a call's last reply. */
  async ending(id: number): Promise<ExchangeReply> {
    const what = `the last reply to call ${id}`;
    return present(what, await this.inbox.watch(what, () => this.replies(id).find(({ end }) => end)));
  }

  async succeeds(id: number, request: Request): Promise<void> {
    this.send(id, request);
    equal(`the error of call ${id}`, (await this.ending(id)).error, undefined);
  }

  open(id: number, request: Request): RunStream {
    this.send(id, request);
    return new RunStream(this.t.trial, () => this.#frames(id));
  }

  start(id: number, settings: Settings = {}): RunStream {
    return this.open(id, { case: 'runAgent', value: this.t.request(settings) });
  }

  async *#frames(id: number): AsyncIterable<RunFrame> {
    for (let index = 0; ; index++) {
      const what = `a reply to call ${id}`;
      const reply = present(what, await this.inbox.watch(what, () => this.replies(id)[index]));
      yield* reply.frames;
      equal(`the error of call ${id}`, reply.error, undefined);
      if (reply.end) return;
    }
  }
}

const cases: Record<string, (t: Caller, exchange: Exchange) => Promise<void>> = {
  async 'first-response-is-empty'(_t, { inbox }) {
    like('the first response', await inbox.watch('the first response', () => inbox.items[0]), { replies: [] });
  },

  async 'carries-a-whole-run'(t, exchange) {
    const stream = exchange.start(1, asking);
    const { id: callId } = await stream.asked();
    const { runId } = stream.ids;
    await exchange.succeeds(2, { case: 'decidePermission', value: { runId, callId, approved: true } });
    await stream.dispatch();
    await exchange.succeeds(3, {
      case: 'submitToolResult',
      value: { runId, callId, executorId: t.executorId, ...output('1') },
    });
    await stream.endsWith('done END_TURN');
    equal('the events through plain WatchRun', (await t.watch(runId).finished()).outline, stream.outline);
    const rest = exchange.open(4, { case: 'watchRun', value: { runId, after: stream.cursors.at(-2) } });
    await rest.closed();
    equal('the events after a cursor', rest.outline, ['done END_TURN']);
  },

  async 'calls-are-independent'(_t, exchange) {
    const slow = exchange.start(1, silent);
    exchange.send(2, { case: 'abortRun', value: { runId: unique() } });
    const { error } = await exchange.ending(2);
    equal('the status and code', [error?.status, error?.detail?.code], [Code.NotFound, 'run_not_found']);
    await exchange.start(3).endsWith('done END_TURN');
    await exchange.succeeds(4, { case: 'abortRun', value: { runId: (await slow.accepted()).runId } });
    await slow.endsWith('done ABORTED');
  },

  async 'cancel-drops-only-the-stream'(t, exchange) {
    const stream = exchange.start(1, asking);
    await stream.asked();
    exchange.send(1, { case: 'cancel', value: true });
    await exchange.ending(1);
    await t.watch(stream.ids.runId).asked();
  },

  async 'reused-id-fails-the-stream'(_t, exchange) {
    const { runId } = await exchange.start(1, silent).accepted();
    exchange.send(1, { case: 'watchRun', value: { runId } });
    await refused(exchange.inbox.closed(), 'invalid_request');
  },

  async 'half-close-lets-calls-finish'(_t, exchange) {
    const stream = exchange.start(1, { script: [{ delayMs: 100, text: 'After the close.' }] });
    exchange.halfClose();
    await exchange.inbox.closed();
    await stream.endsWith('done END_TURN');
  },
};

export const exchangeCases: ServerCase[] = Object.entries(cases).map(([name, run]) => ({
  name: `exchange/${name}`,
  rule: 'exchange',
  grpcOnly: true,
  run: (t) => run(t, new Exchange(t)),
}));
