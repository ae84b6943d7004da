import type { Socket } from 'node:net';
import { dial, serveTcp } from '../../support/tcp.js';

/** `before`: Postgres never hears of the commit. `after`: it commits, and the node never hears of that. */
export type Moment = 'before' | 'after';

interface Trap {
  readonly moment: Moment;
  skip: number;
  spring(): void;
}

const COMMIT = 'select fenceline.append(';
/** ReadyForQuery, outside a transaction. */
const COMMITTED = Buffer.from('Z\0\0\0\x05I');

/** The network between one node and Postgres, where a test can break things with no hook in the product. */
export class DatabaseLink {
  /** Refuses new connections. */
  down = false;
  /** How many commits the node has sent. */
  commits = 0;
  private trap?: Trap;
  private silences = 0;
  private readonly ports: { cut(): void }[] = [];

  /** Returns the URL that reaches `url` over this link. */
  async to(url: string) {
    const target = new URL(url);
    const farPort = Number(target.port);
    const port = await serveTcp((node) => (this.down ? node.destroy() : this.forward(node, dial(farPort, node))));
    this.ports.push(port);
    target.port = String(port.port);
    return target.href;
  }

  cut() {
    for (const port of this.ports) port.cut();
  }

  /** The connections that it has now carry nothing more, and nobody is told. */
  silence() {
    this.silences++;
  }

  /** Breaks the connection at a commit, after letting `skip` of them pass. `onBreak` runs before the node can notice. */
  breakCommit(moment: Moment, skip = 0, onBreak = () => {}) {
    return new Promise<void>((resolve) => {
      this.trap = { moment, skip, spring: () => resolve(onBreak()) };
    });
  }

  private forward(node: Socket, postgres: Socket) {
    const { silences } = this;
    let trap: Trap | undefined;
    const spring = () => {
      trap?.spring();
      node.destroy();
    };
    node.on('data', (bytes) => {
      if (this.silences > silences) return;
      if (bytes.includes(COMMIT)) trap = this.trapForCommit();
      if (trap?.moment === 'before') spring();
      else postgres.write(bytes);
    });
    postgres.on('data', (bytes) => {
      if (this.silences > silences) return;
      if (!trap) node.write(bytes);
      else if (bytes.includes(COMMITTED)) spring();
    });
  }

  private trapForCommit() {
    const { trap } = this;
    this.commits++;
    if (!trap || trap.skip-- > 0) return undefined;
    this.trap = undefined;
    return trap;
  }
}
