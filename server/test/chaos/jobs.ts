import { MODEL } from '../cluster/rig/cluster.js';
import type { ProviderReply, ProviderRequest } from '../support/provider.js';
import { type Random, randomOf } from './random.js';

export const NODES = 3;
/** The same provider, behind `fenceline adapter` in a process of its own. */
export const REMOTE_MODEL = 'outliving';
/** Its tools run on the nodes. */
export const HOST_AGENT = 'clerk';
/** Faults come far more often than the defaults expect. */
export const PATIENT = { maxRetries: 20, maxUnknownRetries: 20, maxFailedSteps: 0, permission: 'ask' };

/** One run, as a caller's process is told to make it. */
export interface Job {
  readonly id: string;
  /** The id, then the tool to call in each step. */
  readonly prompt: string;
  readonly model: string;
  /** Unset if the caller runs the tools. */
  readonly agent?: string;
  readonly node: number;
  /** Where its deferred decisions and its watcher go. */
  readonly otherNode: number;
  readonly exchange: boolean;
  readonly watched: boolean;
  readonly toolMs: number;
  /** Counted in events. */
  readonly abortAfter?: number;
  sessionId?: string;
  runId?: string;
  finished?: boolean;
}

export const toolMsOf = (random: Random) => (random.chance(0.15) ? 2000 : random.pick([0, 20, 200]));

/** Most jobs go to their lane's `home`, or every lane would soon be waiting for the one node that is frozen. */
export function newJob(id: string, random: Random, home: number, previous?: Job): Job {
  const tools = Array.from({ length: random.between(0, 3) }, () => random.pick(['look', 'charge', 'charge', 'refund']));
  const node = random.chance(0.9) ? home % NODES : random.between(0, NODES - 1);
  const kinds = [{ model: MODEL }, { model: MODEL }, { model: REMOTE_MODEL }, { model: MODEL, agent: HOST_AGENT }];
  const { model, agent } = previous ?? random.pick(kinds);
  return {
    id,
    prompt: [id, ...tools].join(' '),
    sessionId: previous?.sessionId,
    model,
    agent,
    node,
    otherNode: (node + random.between(1, NODES - 1)) % NODES,
    exchange: random.chance(0.8),
    watched: random.chance(0.25),
    toolMs: toolMsOf(random),
    abortAfter: random.chance(0.08) ? random.between(1, 12) : undefined,
  };
}

/** One request, as the provider counted it. */
export interface Served {
  readonly job: string;
  readonly step: number;
  /** Every word names the request, so text from two attempts cannot pass for one. Empty if it was turned down. */
  readonly text: string;
}

/** The provider's side: it follows the plan in the latest prompt, and adds each request to `served`. */
export function providerScript(seed: number, served: Served[]) {
  return ({ body: { messages } }: ProviderRequest): ProviderReply => {
    const promptIn = (message) =>
      JSON.stringify(message)
        .match(/job-[^"]+/g)
        ?.at(-1);
    const at = messages.findLastIndex(promptIn);
    const [job, ...tools] = promptIn(messages[at]).split(' ');
    const step = messages.slice(at).filter(({ role }) => role === 'assistant').length + 1;
    const random = randomOf(seed, 'request', served.length);
    const words = Array.from({ length: random.between(2, 5) }, (_, index) => `r${served.length}w${index} `);
    const overloaded = random.chance(0.02);
    served.push({ job, step, text: overloaded ? '' : words.join('').trim() });
    if (overloaded) return { error: 'overloaded', retryAfterMs: random.pick([50, 2100]) };
    const toolCalls = tools.slice(step - 1, step).map((tool) => ({ tool, input: { job } }));
    return { text: words.join('').trim(), toolCalls, deltaDelayMs: random.pick([0, 10, 40]) };
  };
}
