import { createConnectTransport } from '@connectrpc/connect-node';
import { setPlatform } from './connection/platform.js';
import { locate } from './node/connection-file.js';
import { exchangeLink } from './node/exchange-link.js';
import { checkpoints } from './node/snapshot/index.js';

setPlatform({
  locate,
  transport: (baseUrl) => createConnectTransport({ baseUrl, httpVersion: '1.1', acceptCompression: [] }),
  connectAdvice: 'Start one with `npx fenceline serve`, or set `url` or FENCELINE_URL.',
  exchange: exchangeLink,
  checkpoints,
});

export * from './api.js';
export { fileAttachment } from './node/file-attachment.js';
export { exportSession, importSession } from './node/snapshot/index.js';
