import type { Provider } from '#proto';
import { attemptOf, type RunState } from '../../loop/state.js';
import type { Driver } from '../driver.js';
import { LiveReply, type Piece } from './live-reply.js';
import type { RunStream } from './run-stream.js';

/** Who is watching a session from this node, and the live deltas that they share. */
export class Audience {
  /** This node's own attempt, or a copy of the owner's that the relay fills. */
  live?: LiveReply;
  private readonly streams = new Set<RunStream>();
  /** The other nodes that asked for `live`, and how many of its pieces each has. */
  private relays?: Map<string, number>;

  constructor(private readonly driver: Driver) {}

  get empty(): boolean {
    return this.streams.size === 0;
  }

  join(stream: RunStream): void {
    this.streams.add(stream);
    this.driver.node.load.streams.add(this.driver.log.tenant, 1);
    this.follow();
  }

  leave(stream: RunStream): void {
    if (!this.streams.delete(stream)) return;
    this.driver.node.load.streams.add(this.driver.log.tenant, -1);
    this.driver.wake();
  }

  hasExecutor(turn: number, executorId: string): boolean {
    if (!executorId) return false;
    for (const { watch } of this.streams) if (watch.turn === turn && watch.executorId === executorId) return true;
    return false;
  }

  callerKey(turn: number): Provider | undefined {
    for (const { watch } of this.streams) if (watch.turn === turn && watch.provider?.apiKey) return watch.provider;
    return undefined;
  }

  /** Whether the run's own caller is connected here. */
  serves({ turn, executorId }: RunState): boolean {
    return this.hasExecutor(turn, executorId) || this.callerKey(turn) !== undefined;
  }

  /** The log has moved on. */
  publish(): void {
    this.follow();
    for (const stream of this.streams) stream.notify();
  }

  fail(error: unknown): void {
    for (const stream of this.streams) stream.fail(error);
  }

  /** This node has started an attempt. */
  show(live: LiveReply): void {
    this.live = live;
    this.relays = undefined;
  }

  /** `live` has grown. */
  publishDeltas(): void {
    for (const stream of this.streams) stream.notify();
    if (this.relays) for (const [nodeId, from] of this.relays) this.relayTo(nodeId, from);
  }

  /** Another node wants the pieces from this index on, and the later ones as they come. */
  onRelayAsked(nodeId: string, requestId: string, from: number): void {
    if (this.driver.holding && this.live?.requestId === requestId) this.relayTo(nodeId, from);
  }

  /** A piece out of order is dropped: asking again, or the committed reply, fills the gap. */
  onRelayed(requestId: string, index: number, { thinking, text }: Piece): void {
    if (this.driver.holding || this.live?.requestId !== requestId || this.live.pieces.length !== index) return;
    this.live.add(thinking, text);
    this.publishDeltas();
  }

  askForRelay(): void {
    const { log, node, holding } = this.driver;
    if (!holding && this.live && log.owner && !this.empty) node.peers.askForRelay(log.owner, log, this.live);
  }

  private relayTo(nodeId: string, from: number): void {
    if (!this.live) return;
    this.relays ??= new Map();
    this.relays.set(nodeId, this.live.pieces.length);
    this.driver.node.peers.relay(nodeId, this.driver.log, this.live, from);
  }

  /** Keeps `live` on the attempt that the log has open. */
  private follow(): void {
    const attempt = attemptOf(this.driver.log.state);
    if (attempt?.open?.kind !== 'send' || attempt.started.summarizes) {
      this.live = undefined;
    } else if (this.live?.requestId !== attempt.started.requestId) {
      this.show(new LiveReply(attempt.started.requestId));
      this.askForRelay();
    }
  }
}
