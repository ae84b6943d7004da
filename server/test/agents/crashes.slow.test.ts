import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, connect } from '#client';
import { OccurrenceOutcome, RunState } from '#proto';
import { findDueSchedules } from '../../src/store/schedules.js';
import { toolNameOf } from '../../src/tools/mcp/specs.js';
import { freshDatabase, hasPostgres } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { startServer } from '../support/process.js';
import { asking, calling, configFile, ledger, outcomesOf, WAIT } from './support.js';

async function serve(env, config) {
  const server = await startServer({ env, args: ['--config', config, '--lease-ms', '1000'] });
  onTestFinished(() => server.stop());
  return server;
}

async function sqlOn({ FENCELINE_DATABASE_URL }) {
  const client = new pg.Client(FENCELINE_DATABASE_URL);
  await client.connect();
  onTestFinished(() => client.end());
  return async (sql, params) => (await client.query(sql, params)).rows;
}

test('killing the node in an MCP call with an effect gives outcome_unknown, and no second call', async () => {
  const { server, events } = ledger();
  const payer = calling([[toolNameOf('', 'pay.slowly')]], { ...asking, mcpServers: ['ledger'] });
  const config = configFile({ mcpServers: { ledger: server }, agents: { payer } });
  const env = await freshDatabase();
  const first = await serve(env, config);
  const stream = new Agent({ ...first.connection, agent: 'payer', onPermission: () => ({ approved: true }) }).stream(
    'Pay',
  );
  await expect.poll(events, WAIT).toEqual(['paid']);
  stream.detach();
  await first.stop('SIGKILL');

  const second = await serve(env, config);
  const result = await new Agent(second.connection).watch(await stream.runId);
  expect(outcomesOf(result)).toMatchObject([{ error: { code: 'outcome_unknown' } }]);
  expect(events().filter((event) => event === 'paid')).toHaveLength(1);
});

test.skipIf(!hasPostgres)('three nodes under kills fire each of 1,000 occurrences exactly once', async () => {
  const env = await freshDatabase('postgres');
  const config = configFile({ agents: { echo: { model: 'scripted' } } });
  const nodes = await Promise.all([0, 1, 2].map(() => serve(env, config)));
  const sql = await sqlOn(env);
  const { schedules } = connect(nodes[0].connection);

  // Each was due a moment ago and is next due in a year, so it fires only when the test winds it back.
  const lastMs = Math.floor(Date.now() / 1000) * 1000 - 60_000;
  const planned = Array.from({ length: 1000 }, (_, i) => ({ name: `s${i}`, due: new Date(lastMs - (i % 25) * 1000) }));
  const put = ({ name, due }) => {
    const time = `${due.getUTCSeconds()} ${due.getUTCMinutes()} ${due.getUTCHours()}`;
    const cron = `${time} ${due.getUTCDate()} ${due.getUTCMonth() + 1} *`;
    return schedules.putSchedule({ schedule: { name, agent: 'echo', cron, input: name } });
  };
  await pMap(planned, put, { concurrency: 8 });

  const count = async () => (await sql('select count(*)::int as n from fenceline.occurrences'))[0].n;
  const restarts = [];
  for (let burst = 0; burst < 10; burst++) {
    const victim = burst % 3;
    await restarts[victim];
    await sql(
      `update fenceline.schedules s set next_at = given.due
       from json_to_recordset($1) as given (name text, due timestamptz) where s.name = given.name`,
      [JSON.stringify(planned.slice(burst * 100, (burst + 1) * 100))],
    );
    if (burst === 9) break;
    // Just into the burst, while transactions are open.
    await expect.poll(count, { timeout: 90_000, interval: 5 }).toBeGreaterThan(burst * 100);
    await nodes[victim].stop('SIGKILL');
    restarts[victim] = serve(env, config).then((node) => nodes.splice(victim, 1, node));
  }
  await Promise.all(restarts);
  const done = () => sql('select count(*)::int as n from fenceline.runs where state = $1', [RunState.DONE]);
  await expect.poll(done, { timeout: 90_000 }).toEqual([{ n: 1000 }]);
  await sleep(1000);

  const byName = (a, b) => a.name.localeCompare(b.name);
  const fired = await sql(
    `select s.name, o.due_at as due, o.outcome, r.metadata->>'schedule' as label
     from fenceline.occurrences o join fenceline.schedules s on s.key = o.schedule
     full join fenceline.sessions r on r.id || '.1' = o.run_id`,
  );
  const expected = planned.map((each) => ({ ...each, outcome: OccurrenceOutcome.STARTED, label: each.name }));
  expect(fired).toHaveLength(1000);
  expect(fired.sort(byName)).toEqual(expected.sort(byName));
});

test.skipIf(!hasPostgres)('with 10,000 schedules and none due, a poll reads a few pages', async () => {
  const day = new Date(Date.now() - 2 * 86_400_000).getUTCDate();
  const schedule = (i) => [`s${i}`, { agent: 'echo', cron: `${i % 60} ${i % 24} ${day} * *`, input: 'Hello' }];
  const schedules = Object.fromEntries(Array.from({ length: 10_000 }, (_, i) => schedule(i)));
  const node = await startHost({ database: 'postgres', agents: { echo: {} }, schedules });
  onTestFinished(node.close);
  const sql = await sqlOn(node.storage);
  expect(await sql('select count(next_at)::int as n from fenceline.schedules')).toEqual([{ n: 10_000 }]);

  const explaining = { query: (text, params) => sql(`explain (analyze, buffers, format json) ${text}`, params) };
  await findDueSchedules(explaining, new Date(), [], 128);
  const [{ 'QUERY PLAN': plans }] = await findDueSchedules(explaining, new Date(), [], 128);
  expect(plans[0].Plan['Shared Hit Blocks'] + plans[0].Plan['Shared Read Blocks']).toBeLessThan(5);
});
