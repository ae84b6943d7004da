import { afterAll } from 'vitest';
import { throughServeModel } from '../support/served.js';
import { bridged, builtIn } from './adapters.js';
import { modelContract, type Target } from './contract.js';

const served: { close(): Promise<void> }[] = [];
afterAll(() => Promise.all(served.map((adapter) => adapter.close())));

for (const [name, build, traits] of [...builtIn, ...bridged]) {
  modelContract(name, build, traits);

  const serve = async (target: Target) => {
    const adapter = await throughServeModel(build(target));
    served.push(adapter);
    return adapter.model;
  };
  modelContract(`${name}, through serveModel`, serve, traits);
}
