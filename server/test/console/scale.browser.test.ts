/** It checks that the work stays bounded, and prints the timings without judging them. */
import { loadavg } from 'node:os';
import pg from 'pg';
import type { Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Agent, type RunStream, tool } from '#client';
import { startHost, type TestHost } from '../support/host.js';
import { button, conversation, signedIn } from './browser.js';

const STEPS = 2000;
const RUNS = 100_000;

let node: TestHost;
let long: RunStream;
let release: () => void;

beforeAll(async () => {
  const script = Array.from({ length: STEPS }, (_, index) => ({
    text: `This is **step ${index + 1}** of the work.`,
    toolCalls: index + 1 < STEPS ? [{ tool: 'count', input: { index } }] : [],
  }));
  const handler = ({ index }) =>
    index < STEPS - 2 ||
    new Promise((resolve) => {
      release = () => resolve(true);
    });
  const tools = [tool({ name: 'count', description: '', schema: { type: 'object' }, timeoutMs: 600_000, handler })];
  const agents = { long: { model: 'scripted', tools, maxSteps: STEPS, params: { script } } };
  node = await startHost({ database: 'postgres', agents });
  long = new Agent({ ...node.connection, agent: 'long' }).stream('Work');
  await vi.waitUntil(() => release, { timeout: 240_000 });
}, 300_000);
afterAll(() => node.close());

/** Opens a page until `text` shows, then scrolls a region by `pixels` a frame. */
async function measure(what: string, path: string, text: string, region: string, pixels: number): Promise<Page> {
  const page = await signedIn(node, 'try');
  await page.getByLabel('Message').waitFor();
  await page.goto(`${node.url}/console/${path}`, { waitUntil: 'commit' });
  const shown = `document.querySelector('[aria-label=${region}]')?.innerText.includes('${text}') && performance.now()`;
  let openMs = 0;
  while (!openMs) openMs = await page.evaluate(`new Promise(requestAnimationFrame).then(() => ${shown})`);
  const frames = await page.getByRole('region', { name: region }).evaluate(async (element, by) => {
    const times = [];
    while (times.length <= 600) {
      times.push(await new Promise(requestAnimationFrame));
      element.scrollTop += by;
    }
    return times.slice(1).map((time, index) => time - times[index]);
  }, pixels);
  const [median, slow] = [300, 570].map((rank) => frames.sort((a, b) => a - b)[rank].toFixed(1));
  const load = loadavg()[0].toFixed(1);
  console.log(`${what}: open ${Math.round(openMs)} ms; frames ${median} ms median, ${slow} ms p95; load ${load}`);
  expect(await page.locator('*').count()).toBeLessThan(2000);
  return page;
}

test('a run that is in its 1,999th step opens at its end', async () => {
  const { run } = await node.clients.agents.getRun({ runId: await long.runId });
  await measure('1,999 steps, running', `sessions/${run.sessionId}`, `step ${STEPS - 1} `, 'Conversation', -60);
});

test('a session of 2,000 steps opens at its end, and scrolls back to its start', async () => {
  release();
  const { sessionId } = await long;
  const page = await measure('2,000 steps', `sessions/${sessionId}`, `step ${STEPS} `, 'Conversation', -60);
  while (!(await page.getByText('step 1', { exact: true }).isVisible())) {
    await conversation(page).evaluate((element) => element.scrollTo(0, 0));
  }
  await button(page, 'Jump to the end').click();
  await conversation(page).getByText(`step ${STEPS}`).waitFor();
});

test('a list of 100,000 runs opens, and reads on as it scrolls', async () => {
  const { runId } = await new Agent({ ...node.connection, model: 'scripted' }).run('One of many');
  const database = new pg.Client(node.storage.FENCELINE_DATABASE_URL);
  await database.connect();
  // The last copy of a field wins in protobuf, so appending field 1 gives each summary an id of its own.
  await database.query(
    `insert into fenceline.runs (session, turn, tenant, state, waiting_for, first_seq, last_seq, summary)
     select r.session, n, r.tenant, state, waiting_for, first_seq, last_seq,
       summary || '\\x0a08'::bytea || lpad(n::text, 8, '0')::bytea
     from fenceline.runs r join fenceline.sessions s on s.key = r.session, generate_series(2, $2::integer) n
     where s.id || '.1' = $1`,
    [runId, RUNS],
  );
  await database.query('analyze fenceline.runs');
  await database.end();
  const page = await measure('100,000 runs', 'runs', 'One of many', 'Runs', 60);
  const list = page.getByRole('region', { name: 'Runs' });
  expect(await list.evaluate((element) => element.scrollHeight)).toBeGreaterThan(10_000);
});
