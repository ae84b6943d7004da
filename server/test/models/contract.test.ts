import { bridged, builtIn } from './adapters.js';
import { modelContract } from './contract.js';

for (const adapter of [...builtIn, ...bridged]) modelContract(...adapter);
