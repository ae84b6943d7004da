import { describe } from 'vitest';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { anyNodeTests } from './any-node.js';

describe.skipIf(!hasPostgres)('two nodes', () => anyNodeTests(() => freshDatabase('postgres')));
