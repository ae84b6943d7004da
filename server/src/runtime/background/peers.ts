import { Batcher } from '../../store/batcher.js';
import type { Database } from '../../store/database.js';
import { notify } from '../../store/nodes.js';
import type { Drivers } from '../drivers.js';
import type { SessionLog } from '../session-log.js';
import type { LiveReply, Piece } from '../streams/live-reply.js';

type Hint = { readonly from: string } & (
  | { readonly type: 'hello' }
  /** Without a head, the session is gone. */
  | (About & { readonly type: 'moved'; readonly head?: number })
  | (About & { readonly type: 'relay'; readonly requestId: string; readonly index: number })
  | (About & { readonly type: 'piece'; readonly requestId: string; readonly index: number; readonly piece: Piece })
);

interface About {
  readonly tenant: string;
  readonly id: string;
}

const EVERYONE = 'fenceline';
const channelOf = (nodeId: string): string => `fenceline_${nodeId}`;

/** Hints to the other nodes, through NOTIFY. Any may be lost: polling and the log make up for it. */
export class Peers {
  /** Whether another node is alive. Alone, a node sends nothing. */
  present = false;
  private readonly outbox: Batcher<{ channel: string; payload: string }, undefined>;

  constructor(
    private readonly nodeId: string,
    private readonly database: Database,
  ) {
    const run = (messages: { channel: string; payload: string }[]): Promise<undefined[]> =>
      notify(database, messages).then(
        () => [],
        () => [],
      );
    this.outbox = new Batcher({ run, maxInFlight: 1, maxWeight: 1024 * 1024, weigh: ({ payload }) => payload.length });
  }

  listen(drivers: Drivers): void {
    if (!this.database.shared) return;
    this.database.listen([EVERYONE, channelOf(this.nodeId)], (payload) => {
      try {
        this.receive(JSON.parse(payload), drivers);
      } catch (error) {
        drivers.node.logger.debug({ err: error }, 'A notification was not understood');
      }
    });
    this.send(EVERYONE, { type: 'hello', from: this.nodeId });
  }

  announce({ tenant, id, state }: SessionLog): void {
    if (this.present) this.send(EVERYONE, { type: 'moved', from: this.nodeId, tenant, id, head: state.head });
  }

  announceDeletion(tenant: string, id: string): void {
    if (this.present) this.send(EVERYONE, { type: 'moved', from: this.nodeId, tenant, id });
  }

  askForRelay(owner: string, { tenant, id }: About, { requestId, pieces }: LiveReply): void {
    this.send(channelOf(owner), { type: 'relay', from: this.nodeId, tenant, id, requestId, index: pieces.length });
  }

  relay(nodeId: string, { tenant, id }: About, { requestId, pieces }: LiveReply, from: number): void {
    for (const [i, piece] of pieces.slice(from).entries()) {
      this.send(channelOf(nodeId), { type: 'piece', from: this.nodeId, tenant, id, requestId, index: from + i, piece });
    }
  }

  private send(channel: string, hint: Hint): void {
    void this.outbox.add({ channel, payload: JSON.stringify(hint) });
  }

  private receive(hint: Hint, drivers: Drivers): void {
    if (hint.from === this.nodeId) return;
    this.present = true;
    if (hint.type === 'hello') return;
    const driver = drivers.find(hint.tenant, hint.id);
    switch (hint.type) {
      case 'moved':
        if (hint.head === undefined) drivers.forget(hint.tenant, hint.id);
        if (driver && (hint.head === undefined || hint.head > driver.log.state.head)) driver.catchUp();
        break;
      case 'relay':
        driver?.audience.onRelayAsked(hint.from, hint.requestId, hint.index);
        break;
      case 'piece':
        driver?.audience.onRelayed(hint.requestId, hint.index, hint.piece);
    }
  }
}
