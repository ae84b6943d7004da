import { Refusal } from '../errors.js';
import type { Chore } from '../runtime/background/repeat.js';
import { Batcher } from '../store/batcher.js';
import type { Database } from '../store/database.js';
import { deleteExpiredTokens, findRevoked, findTokens, type TokenRow } from '../store/tokens.js';
import { Credential, rootGrant } from './credential.js';
import { hashOf, TOKEN_FORM } from './secrets.js';

const RECHECK_MS = 1000;
const FORGET_MS = 60_000;
const SWEEP_MS = 3_600_000;

/** The tokens in use on this node. A call costs no query: one query a second checks them all. */
export class Keyring {
  private readonly rootHash: string;
  private readonly root = new Credential(rootGrant);
  private readonly known = new Map<string, Credential>();
  /** One query at a time, so that a flood of wrong tokens cannot take the pool. */
  private readonly lookups: Batcher<string, TokenRow | undefined>;

  constructor(
    private readonly database: Database,
    rootToken: string,
  ) {
    this.rootHash = hashOf(rootToken.trim());
    this.lookups = new Batcher({
      async run(hashes) {
        const rows = new Map((await findTokens(database, hashes)).map((row) => [row.hash, row]));
        return hashes.map((hash) => rows.get(hash));
      },
      maxInFlight: 1,
      maxWeight: 1024,
      weigh: () => 1,
    });
  }

  get chores(): Chore[] {
    return [
      { name: 'Checking tokens', pauseMs: () => RECHECK_MS, run: () => this.recheck() },
      { name: 'Deleting expired tokens', pauseMs: () => SWEEP_MS, run: () => deleteExpiredTokens(this.database) },
    ];
  }

  /** Only hashes are compared, so the time that it takes says nothing of a secret. */
  async authenticate(secret: string): Promise<Credential> {
    if (!secret) throw new Refusal('unauthenticated', 'Send a token as "Authorization: Bearer <token>"');
    const hash = hashOf(secret);
    if (hash === this.rootHash) return this.root;
    const credential = this.known.get(hash) ?? (TOKEN_FORM.test(secret) ? await this.load(hash) : undefined);
    if (!credential) throw new Refusal('unauthenticated', 'The token is wrong, or has been revoked');
    credential.use();
    return credential;
  }

  /** Ends the tokens that have expired or been revoked, and forgets those out of use. */
  async recheck(): Promise<void> {
    const { known } = this;
    const nowMs = Date.now();
    for (const [hash, credential] of known) {
      credential.expireBy(nowMs);
      if (credential.streams.size === 0 && nowMs - credential.usedAtMs > FORGET_MS) known.delete(hash);
    }
    if (known.size === 0) return;
    for (const hash of await findRevoked(this.database, [...known.keys()])) {
      known.get(hash)?.end('The token has been revoked');
      known.delete(hash);
    }
  }

  private async load(hash: string): Promise<Credential | undefined> {
    const row = await this.lookups.add(hash);
    if (row && !this.known.has(hash)) this.known.set(hash, new Credential(row));
    return this.known.get(hash);
  }
}
