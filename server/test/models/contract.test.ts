import { anthropic } from '../../src/models/anthropic/index.js';
import { modelContract } from './contract.js';

modelContract('anthropic', ({ url, ...rest }) => anthropic({ model: 'claude-sonnet-4-6', baseUrl: url, ...rest }));
