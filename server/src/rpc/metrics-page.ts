import { Scope } from '#proto';
import type { Keyring } from '../auth/keyring.js';
import { bearerOf, hashOf } from '../auth/secrets.js';
import { Refusal } from '../errors.js';
import type { HttpRequest } from '../net/listen.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Metrics } from '../telemetry/metrics.js';

export type Page = (request: HttpRequest) => Promise<readonly [status: number, text: string]>;

/** For an admin token, or for `scraperToken`, which opens nothing else. */
export function metricsPage(runtime: Runtime, keyring: Keyring, metrics?: Metrics, scraperToken?: string): Page {
  async function mayRead(token: string): Promise<boolean> {
    if (scraperToken && hashOf(token) === hashOf(scraperToken.trim())) return token !== '';
    return (await keyring.authenticate(token)).scope === Scope.ADMIN;
  }
  return async ({ headers }) => {
    if (!metrics) return [404, 'metrics are off'];
    try {
      if (await mayRead(bearerOf(headers.authorization))) return [200, await metrics.scrape(runtime)];
      return [403, 'metrics need an admin token or FENCELINE_METRICS_TOKEN'];
    } catch (error) {
      return error instanceof Refusal && error.code === 'unauthenticated' ? [401, error.message] : [503, 'not ready'];
    }
  };
}
