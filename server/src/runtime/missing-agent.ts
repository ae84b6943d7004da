import type { SessionState } from '../loop/state.js';
import { untilAvailable } from '../store/database.js';
import { liveNodeHasAgent } from '../store/nodes.js';
import type { Node } from './node.js';

/** Whether the session has a run of a host agent that this node's config lacks. */
export const lacksAgent = ({ catalog }: Node, { run, pin }: SessionState): boolean =>
  run !== undefined && Boolean(pin?.agent) && !catalog.agents.has(pin?.agent ?? '');

export const anotherNodeHasAgent = ({ database }: Node, { pin }: SessionState): Promise<boolean> =>
  untilAvailable(database, () => liveNodeHasAgent(database, pin?.agent ?? ''));
