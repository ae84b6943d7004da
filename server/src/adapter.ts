/** `fenceline/adapter`: the Model contract, and what an adapter needs in order to keep it. */
export * from './models/kit/index.js';
export * from './models/model.js';
export { type ServedModel, type ServeModelOptions, serveModel } from './models/remote/serve-model.js';
