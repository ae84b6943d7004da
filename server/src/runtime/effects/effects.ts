import { AttemptOutcome, type ToolCall } from '#proto';
import { messageOf } from '../../errors.js';
import { findCall } from '../../loop/inputs.js';
import { endModelCall } from '../../loop/model-outcome.js';
import { type LogRecord, toolFailure, toolFinished } from '../../loop/records.js';
import { attemptOf, callsOf, present, type SessionState } from '../../loop/state.js';
import type { Interrupted } from '../../loop/surroundings.js';
import { HOST_GONE } from '../../models/model.js';
import type { Driver, Input } from '../driver.js';
import { runHostTool } from './host-tool.js';
import { ModelCall } from './model-call.js';

const MAY_GO_ON = [AttemptOutcome.UNKNOWN, AttemptOutcome.UNSPECIFIED, AttemptOutcome.ABORTED];

/**
 * The work that a session's owner has in flight. It starts only from a record that this node has
 * just committed, never from reloaded state, so nothing starts twice.
 */
export class Effects {
  private modelCall?: ModelCall;
  private readonly hostTools = new Map<string, AbortController>();

  constructor(private readonly driver: Driver) {}

  perform(records: readonly LogRecord[], before: SessionState): void {
    this.stopObsolete();
    for (const { kind, turn } of records) {
      if (kind.case === 'attemptStarted' || kind.case === 'lookupStarted') this.callModel();
      if (kind.case === 'toolDispatched' && kind.value.onHost) {
        this.callTool(turn, present(findCall(this.driver.log.state, { turn, callId: kind.value.callId }), 'call').call);
      }
    }
    if (before.pin?.model?.remote) this.cancelAbandoned(records, before);
  }

  /** Stops whatever the log no longer has open under this node's epoch. */
  stopObsolete(): void {
    const { log, holding } = this.driver;
    if (this.modelCall && !this.modelCall.isOpenIn(log.state, holding)) {
      // After a takeover the new owner may still want the reply.
      this.modelCall.stop(holding || !log.state.run ? undefined : HOST_GONE);
      this.modelCall = undefined;
    }
    for (const [id, controller] of this.hostTools) {
      if (holding && callsOf(log.state.run).some(({ call, phase }) => call.id === id && phase === 'running')) continue;
      this.hostTools.delete(id);
      controller.abort();
    }
  }

  /** For a node that is shutting down before its work has finished. */
  abandon(): void {
    this.modelCall?.stop(HOST_GONE);
    for (const controller of this.hostTools.values()) controller.abort();
  }

  interrupt(): Interrupted {
    return this.modelCall?.interrupt() ?? { shown: [], sent: true };
  }

  private callModel(): void {
    const { driver } = this;
    const call = new ModelCall(driver, (outcome) =>
      this.report((state, world) => {
        if (!call.isOpenIn(state, driver.holding)) return [];
        return endModelCall(
          state,
          outcome,
          world,
          outcome.kind === 'reply' ? driver.renderer.providerIds(state) : undefined,
        );
      }),
    );
    this.modelCall = call;
    driver.audience.show(call.live);
    call.start();
  }

  private callTool(turn: number, call: ToolCall): void {
    const { driver } = this;
    const { epoch } = driver.log.state;
    const controller = new AbortController();
    this.hostTools.set(call.id, controller);
    const isOpenIn = (state: SessionState): boolean =>
      driver.holding && state.epoch === epoch && findCall(state, { turn, callId: call.id })?.phase === 'running';
    void runHostTool(driver, { turn, call, signal: controller.signal, isOpenIn })
      .catch((error) => toolFailure('tool_failed', messageOf(error)))
      .then((outcome) => {
        if (!outcome || controller.signal.aborted) return;
        this.hostTools.delete(call.id);
        this.report((state) => (isOpenIn(state) ? [toolFinished(turn, call, outcome)] : []));
      });
  }

  /** The driver logs a failure and ends the run. */
  private report(input: Input): void {
    this.driver.submit(input).catch(() => {});
  }

  /** A remote adapter may still be generating a reply that nobody will read or look up. */
  private cancelAbandoned(records: readonly LogRecord[], before: SessionState): void {
    const { log, node } = this.driver;
    const requestId = attemptOf(before)?.started.requestId;
    if (!requestId || requestId === attemptOf(log.state)?.started.requestId) return;
    const outcomes = records.flatMap(({ kind }) =>
      kind.case === 'attemptEnded' || kind.case === 'lookupEnded' ? [kind.value.outcome] : [],
    );
    const outcome = outcomes.at(-1) ?? attemptOf(before)?.ended?.outcome;
    if (outcome === undefined || !MAY_GO_ON.includes(outcome)) return;
    node.catalog
      .model(log.tenant, before.pin?.settings?.model ?? '')
      .then((model) => model.cancel?.(requestId))
      .catch((error) =>
        node.logger.warn({ err: error, session: log.id }, 'An abandoned request could not be cancelled'),
      );
  }
}
