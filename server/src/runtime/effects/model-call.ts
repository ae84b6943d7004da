import { create } from '@bufbuild/protobuf';
import { ContextGrantSchema, RejectionReason } from '#proto';
import { messageOf, Refusal } from '../../errors.js';
import { fenceAttempt } from '../../loop/inputs.js';
import { refsIn } from '../../loop/messages.js';
import type { ModelOutcome } from '../../loop/model-outcome.js';
import { type AttemptState, attemptOf, isRemote, type OpenCall, present, type SessionState } from '../../loop/state.js';
import type { Interrupted } from '../../loop/surroundings.js';
import { failed, HOST_GONE, type Model, type ModelContext, type ModelRequest, ok } from '../../models/model.js';
import { putArtifact, readArtifact, requireArtifacts } from '../../store/artifacts.js';
import { untilAvailable } from '../../store/database.js';
import type { Driver } from '../driver.js';
import { LiveReply } from '../streams/live-reply.js';
import { passesFence } from './fence.js';
import { grantToken } from './grant.js';
import { lookUp } from './lookup.js';
import { checkReply, ReplyReader } from './reply-reader.js';

/** One send or lookup, from the commit that recorded it to its outcome. */
export class ModelCall {
  readonly live: LiveReply;
  /** The session as it was committed for this call. */
  private readonly state: SessionState;
  private readonly attempt: AttemptState;
  private readonly open: OpenCall;
  private readonly reader: ReplyReader;
  private readonly controller = new AbortController();
  private deadline?: NodeJS.Timeout;
  private fenced = false;
  private settled = false;

  constructor(
    private readonly driver: Driver,
    private readonly onOutcome: (outcome: ModelOutcome) => void,
  ) {
    this.state = driver.log.state;
    this.attempt = present(attemptOf(this.state), 'attempt');
    this.open = present(this.attempt.open, 'model call');
    this.live = new LiveReply(this.attempt.started.requestId);
    this.reader = new ReplyReader(this.live);
  }

  start(): void {
    this.allow(this.driver.node.timing.firstContentMs, 'The model sent no content');
    this.perform().then(
      (outcome) => outcome && this.settle(outcome),
      (error) => this.abandon(this.lost(messageOf(error))),
    );
  }

  isOpenIn(state: SessionState, holding: boolean): boolean {
    const attempt = attemptOf(state);
    return (
      holding &&
      state.epoch === this.state.epoch &&
      attempt?.started === this.attempt.started &&
      attempt.open?.kind === this.open.kind
    );
  }

  /** Ends the call with no outcome. Nothing more is shown. */
  stop(reason?: Error): void {
    if (this.settled) return;
    this.settled = true;
    clearTimeout(this.deadline);
    this.controller.abort(reason);
  }

  /** For a draft, which may yet lose to a takeover. So a remote request goes on until that has committed. */
  interrupt(): Interrupted {
    this.stop(isRemote(this.open) ? HOST_GONE : undefined);
    return {
      shown: this.attempt.started.summarizes ? [] : this.live.parts(),
      usage: this.reader.usage,
      sent: this.fenced,
    };
  }

  private async perform(): Promise<ModelOutcome | undefined> {
    const model = await this.findModel();
    if (this.settled) return undefined;
    if (!('info' in model)) return this.open.kind === 'send' ? model : this.lost(model.detail);
    const outcome =
      this.open.kind === 'send'
        ? await this.send(model)
        : await lookUp(model, this.live.requestId, this.context(), this.controller.signal);
    if (outcome?.kind !== 'reply') return outcome;
    checkReply(outcome, this.live);
    const { log, node } = this.driver;
    await untilAvailable(node.database, () =>
      requireArtifacts(node.database, log.tenant, refsIn(outcome.parts), log.key),
    );
    return outcome;
  }

  private async findModel(): Promise<Model | (ModelOutcome & { kind: 'not_sent' })> {
    const { log, node, audience } = this.driver;
    const { turn, request } = present(this.state.run, 'run');
    const callerKey = request.callerKey ? audience.callerKey(turn) : undefined;
    // The caller left just now. The retry waits for it, and the server's own key never pays.
    if (request.callerKey && !callerKey) {
      return { kind: 'not_sent', code: 'provider_key_missing', detail: "The caller's key is gone", retry: true };
    }
    try {
      return await node.catalog.model(log.tenant, this.state.pin?.settings?.model ?? '', callerKey);
    } catch (error) {
      const code = error instanceof Refusal && error.code !== 'unavailable' ? error.code : 'adapter_unavailable';
      return { kind: 'not_sent', code, detail: messageOf(error), retry: code === 'adapter_unavailable' };
    }
  }

  private async send(model: Model): Promise<ModelOutcome | undefined> {
    const { reader, driver } = this;
    const request = this.request();
    const { turn } = present(this.state.run, 'run');
    const traceparent = driver.node.observer.traceparent(driver.log, turn, request.requestId) || undefined;
    for await (const chunk of model.send(request, this.context(), { signal: this.controller.signal, traceparent })) {
      if (!reader.hasContent && reader.isContent(chunk)) {
        if (!this.fenced && !(await this.wasFenced())) return this.unfenced();
        this.allow(driver.node.timing.idleMs, 'The model went silent');
      }
      if (this.settled) return undefined;
      // A usage chunk is how an adapter says that the model is busy with tool input or hidden reasoning.
      this.deadline?.refresh();
      const shown = this.live.pieces.length;
      const outcome = reader.read(chunk);
      if (outcome) return outcome.kind === 'rejected' ? this.explain(outcome, request) : outcome;
      if (this.live.pieces.length > shown) driver.audience.publishDeltas();
    }
    return this.lost('The reply ended before it was complete');
  }

  private request(): ModelRequest {
    const rendering = this.driver.renderer.render(this.state, this.attempt.started.summarizes);
    return {
      requestId: this.live.requestId,
      attempt: present(this.state.run?.step, 'step').requests,
      prompt: rendering.prompt,
      get bytes() {
        return rendering.bytes();
      },
    };
  }

  private context(): ModelContext {
    const { log, node } = this.driver;
    const { database } = node;
    const { tenant, key, id: sessionId } = log;
    const { epoch, head } = this.state;
    const token = isRemote(this.open) ? grantToken(log, this.live.requestId, this.open.kind) : undefined;
    return {
      sessionId,
      epoch,
      grant: token ? create(ContextGrantSchema, { url: node.publicUrl, token, sessionId, epoch }) : undefined,
      fence: async () => ((await this.fence().catch(() => false)) ? ok(undefined) : failed('stale_epoch')),
      read: (ref) =>
        untilAvailable(database, () => readArtifact(database, tenant, ref, key)).then(ok, (error) =>
          failed(error instanceof Refusal && error.code === 'artifact_corrupt' ? error.code : 'artifact_not_found'),
        ),
      put: (bytes, mediaType = 'application/octet-stream') =>
        untilAvailable(database, () => putArtifact(database, tenant, bytes, mediaType, { key, seq: head })),
    };
  }

  private async fence(): Promise<boolean> {
    const { driver } = this;
    // The log expects this call's fence as a record, whoever performs it.
    if (isRemote(this.open)) await driver.submit((state) => fenceAttempt(state, this.open.grantSha256));
    const passed = (await passesFence(driver, (state) => this.isOpenIn(state, driver.holding))) && !this.settled;
    this.fenced ||= passed;
    return passed;
  }

  /** A remote adapter may have passed its fence on any node. */
  private async wasFenced(): Promise<boolean> {
    const recorded = (): boolean => attemptOf(this.driver.log.state)?.open?.fenced ?? false;
    if (isRemote(this.open) && !recorded()) await this.driver.sync();
    return recorded();
  }

  private unfenced(): undefined {
    const detail = "The model's adapter sent content without passing the fence";
    this.abandon({ kind: 'not_sent', code: 'transport_fence_unsupported', detail });
  }

  /** An adapter that cannot read an artifact can only say `content_unsupported`. */
  private async explain(outcome: ModelOutcome & { kind: 'rejected' }, { prompt }: ModelRequest): Promise<ModelOutcome> {
    const { reason } = outcome.rejection;
    if (reason !== RejectionReason.CONTENT_UNSUPPORTED && reason !== RejectionReason.CONTINUATION_UNSUPPORTED)
      return outcome;
    const context = this.context();
    for (const ref of prompt.messages.flatMap(({ parts }) => refsIn(parts))) {
      const read = await context.read(ref);
      if (!read.ok)
        return { kind: 'not_sent', code: read.error.code, detail: `The artifact ${ref.sha256} cannot be read` };
    }
    return outcome;
  }

  private lost(detail: string): ModelOutcome {
    return { kind: 'lost', detail, usage: this.reader.usage };
  }

  private allow(ms: number, complaint: string): void {
    clearTimeout(this.deadline);
    this.deadline = setTimeout(() => void this.timeOut(`${complaint} for ${ms} ms`), ms).unref();
  }

  private async timeOut(detail: string): Promise<void> {
    // This node may have been frozen, and must not cancel a request that a new owner is looking up.
    if (isRemote(this.open)) await this.driver.sync().catch(() => {});
    this.abandon(this.lost(detail), true);
  }

  /** Gives up on a call that may still be running. Unless it is `overdue`, a lookup may yet find it. */
  private abandon(outcome: ModelOutcome, overdue = false): void {
    if (this.settled) return;
    this.settle(outcome);
    this.controller.abort(overdue || outcome.kind !== 'lost' ? undefined : HOST_GONE);
  }

  private settle(outcome: ModelOutcome): void {
    if (this.settled) return;
    this.settled = true;
    clearTimeout(this.deadline);
    this.onOutcome(outcome);
  }
}
