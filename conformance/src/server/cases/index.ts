import type { ServerCase } from '../rig.js';
import { abortCases } from './aborts.js';
import { accessCases } from './access.js';
import { artifactCases } from './artifacts.js';
import { cursorCases } from './cursors.js';
import { endingCases } from './endings.js';
import { eventCases } from './events.js';
import { exchangeCases } from './exchange.js';
import { executorCases } from './executors.js';
import { hostCases } from './host.js';
import { modelHostCases } from './model-host.js';
import { modelOutcomeCases } from './model-outcomes.js';
import { nodeCases } from './nodes.js';
import { permissionCases } from './permissions.js';
import { refusalCases } from './refusals.js';
import { retryCases } from './retries.js';
import { runCases } from './runs.js';
import { sessionCases } from './sessions.js';
import { snapshotCases } from './snapshots.js';
import { tokenCases } from './tokens.js';
import { toolCases } from './tools.js';

export const serverCases: readonly ServerCase[] = [
  ...eventCases,
  ...tokenCases,
  ...endingCases,
  ...retryCases,
  ...toolCases,
  ...executorCases,
  ...permissionCases,
  ...abortCases,
  ...cursorCases,
  ...runCases,
  ...refusalCases,
  ...sessionCases,
  ...snapshotCases,
  ...artifactCases,
  ...exchangeCases,
  ...accessCases,
  ...hostCases,
  ...nodeCases,
  ...modelHostCases,
  ...modelOutcomeCases,
];
