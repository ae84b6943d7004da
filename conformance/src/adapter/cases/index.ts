import type { AdapterCase } from '../rig.js';
import { attemptCases } from './attempt.js';
import { fenceCases } from './fence.js';
import { identityCases } from './identity.js';
import { opaqueCases } from './opaque.js';
import { recoveryCases } from './recovery.js';
import { replyCases } from './reply.js';

export const adapterCases: readonly AdapterCase[] = [
  ...identityCases,
  ...replyCases,
  ...fenceCases,
  ...attemptCases,
  ...opaqueCases,
  ...recoveryCases,
];
