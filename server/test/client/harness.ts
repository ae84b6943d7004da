import pg from 'pg';
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, describe, expect } from 'vitest';
import { z } from 'zod';
import { Agent, type AgentEvent, type ArtifactRef, type RunResult, tool } from '#client';
import { collect } from '../support/async.js';
import { startHost, type TestHost, type TestHostOptions } from '../support/host.js';

export const scripted = (script: unknown[]) => ({ model: 'scripted', params: { script } });
export const call = (tool: string, input = {}) => ({ toolCalls: [{ tool, input }] });

export const add = tool({
  name: 'add',
  schema: z.object({ a: z.number(), b: z.number() }),
  handler: ({ a, b }) => a + b,
});

export const failing = tool({
  name: 'failing',
  handler() {
    throw new Error('out of order');
  },
});

/** A PNG's signature; the scripted model reads no further. */
export const png = {
  data: new Uint8Array([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a]),
  mediaType: 'image/png',
  name: 'dot.png',
};

/** Starts one host for the file, and declares `suite` once for each way in which the client reaches it. */
export function onBothPaths(options: TestHostOptions, suite: (path: ReturnType<typeof pathTo>) => void): void {
  let host: TestHost;
  const logged: string[] = [];
  beforeAll(async () => {
    host = await startHost({ logger: pino({ level: 'error' }, { write: (line) => logged.push(line) }), ...options });
  });
  // Nothing that a caller does, such as leaving or sending nonsense, is the server's error.
  afterEach(() => expect(logged.splice(0)).toEqual([]));
  afterAll(() => host.close());
  describe('over Exchange', () => suite(pathTo(() => host, true)));
  describe('over plain calls', () => suite(pathTo(() => host, false)));
}

function pathTo(host: () => TestHost, exchange: boolean) {
  const options = () => ({ ...host().connection, exchange });
  return {
    exchange,
    options,
    agent: (script: unknown[] = [], more = {}) => new Agent({ ...options(), ...scripted(script), ...more }),
    server: {
      get url() {
        return host().url;
      },
      contents: () => contentsOf(host()),
      async read(ref: ArtifactRef): Promise<Buffer> {
        const pieces = await collect(host().clients.artifacts.readArtifact({ ref }));
        return Buffer.concat(pieces.map(({ data }) => data));
      },
    },
  };
}

/** Counts what is stored. The embedded database has no second connection, so there it counts only runs. */
async function contentsOf({ clients, storage }: TestHost): Promise<Record<string, number>> {
  const runs = (await clients.agents.listRuns({ pageSize: 500 })).runs.length;
  if (!storage.FENCELINE_DATABASE_URL) return { runs };
  const database = new pg.Client(storage.FENCELINE_DATABASE_URL);
  await database.connect();
  const counts = ['sessions', 'entries', 'artifacts'].map(
    (table) => `(select count(*) from fenceline.${table}) ${table}`,
  );
  const { rows } = await database.query(`select ${counts}`).finally(() => database.end());
  return { runs, ...rows[0] };
}

/** The stream's remaining events, with neighbouring deltas joined, since where they split is not promised. */
export async function eventsOf(stream: AsyncIterable<AgentEvent>): Promise<AgentEvent[]> {
  const events: AgentEvent[] = [];
  for await (const event of stream) {
    const last = events.at(-1);
    if ('delta' in event && last?.type === event.type) last.delta += event.delta;
    else events.push({ ...event });
  }
  return events;
}

export const outline = async (stream: AsyncIterable<AgentEvent>) => (await eventsOf(stream)).map(({ type }) => type);

export async function until(stream: AsyncIterable<AgentEvent>, type: AgentEvent['type']): Promise<AgentEvent> {
  for await (const event of stream) if (event.type === type) return event;
  throw new Error(`The stream ended without ${type}`);
}

/** Each call's output or error code, in order. */
export const outcomes = ({ messages }: RunResult) =>
  messages
    .flatMap(({ parts }) => parts)
    .flatMap((part) =>
      part.type === 'tool_result' ? [part.output] : part.type === 'tool_error' ? [part.error.code] : [],
    );
