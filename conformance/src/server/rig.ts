import type { Transport } from '@connectrpc/connect';
import { type Case, skip } from '../runner/case.js';
import { Trial } from '../runner/trial.js';
import type { Protocol } from '../wire/connection.js';
import { traced } from '../wire/traced.js';
import { Caller } from './caller.js';
import type { FakeAdapters } from './fake-adapter.js';

export interface ServerCase extends Case<ServerRig> {
  /** It needs bidirectional streams, or gRPC's limit on the size of a message. */
  readonly grpcOnly?: boolean;
}

/** What all cases share. */
export interface Deployment {
  readonly url: URL;
  readonly token: string;
  readonly isAdmin: boolean;
  readonly secondToken?: string;
  readonly nodes: readonly URL[];
  /** A host agent on the scripted model. */
  readonly agent?: string;
  /** Unset when the server has no way to reach the runner. */
  readonly adapters?: FakeAdapters;
  transport(url: URL, protocol: Protocol): Transport;
}

const CLEANUP_MS = 20_000;

/** The case's first caller, and its way to the others. Each of those skips the case if the deployment lacks it. */
export class ServerRig extends Caller {
  constructor(
    readonly deployment: Deployment,
    readonly protocol: Protocol,
    trial: Trial,
  ) {
    super(traced(deployment.transport(deployment.url, protocol), trial, deployment.token), trial);
    this.cleanUp((caller) => caller.deleteOwnSessions());
  }

  as(token: string | undefined, url: URL = this.deployment.url, trial: Trial = this.trial): Caller {
    return new Caller(traced(this.deployment.transport(url, this.protocol), trial, token), trial, this.caseId);
  }

  /** Runs after the case, when its own calls have been dropped. */
  cleanUp(action: (caller: Caller) => Promise<unknown>, token: string = this.deployment.token): void {
    this.trial.defer(async () => {
      const trial = new Trial();
      const timer = setTimeout(() => trial.end(), CLEANUP_MS);
      await action(this.as(token, this.deployment.url, trial)).finally(() => clearTimeout(timer));
    });
  }

  otherTenant(): Caller {
    const token = this.deployment.secondToken ?? skip("Needs another tenant's token: pass --second-token.");
    this.cleanUp((caller) => caller.deleteOwnSessions(), token);
    return this.as(token);
  }

  /** Three callers, on as many different nodes as there are. */
  nodes(): [Caller, Caller, Caller] {
    const { nodes, token } = this.deployment;
    if (nodes.length < 2) skip('Needs the addresses of two nodes or more: pass --node for each.');
    const on = (index: number): Caller => this.as(token, nodes[index % nodes.length]);
    return [on(0), on(1), on(2)];
  }

  hostAgent(): string {
    return this.deployment.agent ?? skip('Needs a host agent on the scripted model: pass --agent.');
  }

  needsAdmin(): void {
    if (!this.deployment.isAdmin) skip('Needs an admin token in FENCELINE_TOKEN.');
  }
}
