import { createConnectTransport } from '@connectrpc/connect-web';
import { setPlatform } from './connection/platform.js';

setPlatform({
  locate: ({ url, token }) => ({ url: url && new URL(url, globalThis.location?.href).href, token }),
  transport: (baseUrl) => createConnectTransport({ baseUrl, useBinaryFormat: true }),
  // A browser reports an origin that is refused exactly as it does a server that is down.
  connectAdvice: "Check `url`, and start the server with `npx fenceline serve --cors-origin` and this page's origin.",
});

export * from './api.js';
