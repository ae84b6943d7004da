import { createConnectTransport } from '@connectrpc/connect-web';
import { setPlatform } from './connection/platform.js';

setPlatform({
  locate: ({ url, token }) => ({ url: url && new URL(url, globalThis.location?.href).href, token }),
  transport: (baseUrl) => createConnectTransport({ baseUrl, useBinaryFormat: true }),
});

export * from './api.js';
