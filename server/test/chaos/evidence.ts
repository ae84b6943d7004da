import { fromBinary } from '@bufbuild/protobuf';
import pMap from 'p-map';
import { Agent, type AgentEvent } from '#client';
import { type Entry, EntrySchema } from '#log';
import type { TimelineItem } from '#proto';
import type { Cluster } from '../cluster/rig/cluster.js';
import { sql } from '../support/postgres.js';
import type { Job, Served } from './jobs.js';
import type { Load, Note } from './load.js';

/** All that is known of one run. */
export interface Case {
  readonly job: Job;
  /** It is the turn that a session took after the faults. */
  readonly last: boolean;
  /** From outside the servers: the provider's count, and the journals of callers and tools. */
  readonly served: Served[];
  readonly notes: Note[];
  /** What the servers say in the end. Unset if the run never finished, or cannot be read. */
  readonly record?: { readonly events: AgentEvent[]; readonly timeline: TimelineItem[] };
}

export interface Evidence {
  readonly cases: Case[];
  /** Each session's log, straight from Postgres. */
  readonly logs: Map<string, Entry[]>;
  /** Why the provider refused a history. */
  readonly invalidRequests: string[];
  readonly loggedErrors: string[];
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string) {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return groups;
}

export async function gatherEvidence(
  cluster: Cluster,
  load: Load,
  served: Served[],
  hostNotes: Note[],
): Promise<Evidence> {
  const { nodes, provider, databaseUrl } = cluster;
  const readers = nodes.map((node) => ({ agent: new Agent(node.connection), clients: node.clients() }));
  const servedFor = groupBy(served, ({ job }) => job);
  const notesFor = groupBy([...load.callers.flatMap((caller) => caller.notes()), ...hostNotes], ({ job }) => job);

  async function recordOf({ runId, otherNode }: Job) {
    const { agent, clients } = readers[otherNode];
    const { run, timeline } = await clients.agents.getRun({ runId, timeline: true });
    if (!run?.outcome.case) return undefined;
    const events: AgentEvent[] = [];
    for await (const event of agent.watch(run.id)) events.push(event);
    return { events, timeline };
  }

  const last = new Set(load.lastTurns);
  const caseOf = async (job: Job): Promise<Case> => ({
    job,
    last: last.has(job),
    served: servedFor.get(job.id) ?? [],
    notes: notesFor.get(job.id) ?? [],
    record: await recordOf(job).catch(() => undefined),
  });
  const rows = await sql(
    databaseUrl,
    `select s.id, array_agg(e.body order by e.seq) as bodies
     from fenceline.sessions s join fenceline.entries e on e.session = s.key group by s.id`,
  );
  return {
    cases: await pMap([...load.jobs, ...last], caseOf, { concurrency: 16 }),
    logs: new Map(rows.map(({ id, bodies }) => [id, bodies.map((body) => fromBinary(EntrySchema, body))])),
    invalidRequests: provider.requests.flatMap(({ problem }) => problem ?? []),
    loggedErrors: nodes.flatMap((node) => node.output().match(/^.*"level":(50|60|"error"|"fatal").*$/gm) ?? []),
  };
}
