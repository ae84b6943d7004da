/** What the server shares with the client, so that a tool or a setting means the same on both. Not public. */

export { addressOf } from './connection/services.js';
export { report } from './run/execution.js';
export { parse } from './schema.js';
export { encodeSettings } from './settings.js';
