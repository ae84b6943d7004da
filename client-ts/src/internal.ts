/** What the server shares with the client, so that a tool, a setting or a path means the same on both. Not public. */

export { addressOf } from './connection/services.js';
export { connectionFileIn, homeOf } from './node/connection-file.js';
export { report } from './run/execution.js';
export { parse } from './schema.js';
export { encodeSettings } from './settings.js';
