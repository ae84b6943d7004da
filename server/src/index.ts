export { createHost, type Host, type HostOptions } from './host.js';
export type { Limits } from './limits.js';
export * from './models/ai-sdk/index.js';
export * from './models/anthropic/index.js';
export type { Model, ModelContext, ModelRequest } from './models/model.js';
export * from './models/openai/index.js';
export * from './models/remote/index.js';
export { type ScriptedOptions, type ScriptStep, scripted } from './models/scripted.js';
export type { Timing } from './timing.js';
