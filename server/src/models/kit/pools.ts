import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';

/** A backstop for an adapter that has outlived its host; the host's own deadlines are shorter. */
const SILENCE_MS = 15 * 60_000;
const timeouts = { headersTimeout: SILENCE_MS, bodyTimeout: SILENCE_MS };

const direct = new Agent(timeouts);
let proxied: Dispatcher | undefined;

/**
 * The pool that every model in the process shares. It follows no redirects and retries nothing.
 * Only `https` goes through `HTTPS_PROXY`, in a tunnel, so a proxy never reads a key or a prompt.
 */
export function poolFor({ protocol }: URL): Dispatcher {
  if (protocol !== 'https:') return direct;
  proxied ??= viaProxy(process.env.https_proxy || process.env.HTTPS_PROXY);
  return proxied;
}

function viaProxy(httpsProxy: string | undefined): Dispatcher {
  if (!httpsProxy) return direct;
  // The value is not quoted, since it may hold a password.
  if (!URL.parse(httpsProxy)?.host) throw new Error('HTTPS_PROXY must be a URL, such as http://proxy:3128');
  return new EnvHttpProxyAgent({ ...timeouts, httpsProxy, httpProxy: '' });
}
