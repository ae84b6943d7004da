import { createConnectTransport } from '@connectrpc/connect-web';
import { setPlatform } from './connection/platform.js';

/** One that cannot be parsed is left for the common check, whose error does not quote it. */
function absolute(url: string): string {
  const base = globalThis.location?.href;
  return URL.canParse(url, base) ? new URL(url, base).href : url;
}

setPlatform({
  locate: ({ url, token }) => ({ url: url && absolute(url), token }),
  transport: (baseUrl) => createConnectTransport({ baseUrl, useBinaryFormat: true }),
  // A browser reports an origin that is refused exactly as it does a server that is down.
  connectAdvice: "Check `url`, and start the server with `npx fenceline serve --cors-origin` and this page's origin.",
});

export * from './api.js';
