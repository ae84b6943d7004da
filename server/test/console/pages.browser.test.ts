/** Set CONSOLE_SCREENSHOTS to a folder to keep a picture of every page. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Agent, createSession } from '#client';
import { WaitReason } from '#proto';
import { startHost, type TestHost } from '../support/host.js';
import { button, conversation, patiently, seriousFindings, signedIn } from './browser.js';
import { type Shop, startShop } from './shop.js';

let shop: Shop;
let empty: TestHost;
let waiting: string;
let chat: string;

beforeAll(async () => {
  [shop, empty] = await Promise.all([startShop(), startHost()]);
  const session = await createSession({ ...shop.connection, model: 'scripted', metadata: { user: 'u17' } });
  chat = session.id;
  await session.send('# Notes\n\n1. one\n2. `two`\n\n- [x] [done](https://example.com)\n\n> quoted\n\n```\ncode\n```');
  const params = { script: [{ text: 'An answer that was cut', finish: 'truncated' }] };
  const cut = new Agent({ ...shop.connection, model: 'scripted', params });
  await expect(cut.run('Write an essay', { sessionId: chat })).rejects.toMatchObject({ code: 'output_truncated' });
  await shop.clients.schedules.triggerSchedule({ name: 'yearly' });
  const stream = new Agent({ ...shop.connection, agent: 'support' }).stream(
    'My lamp arrived broken. Can I get a refund?',
  );
  stream.detach();
  await stream.runId;
  const inbox = async () => (await shop.clients.agents.listRuns({ waitingFor: WaitReason.APPROVAL })).runs;
  while ((await inbox()).length === 0);
  waiting = (await inbox())[0].sessionId;
});
afterAll(() => Promise.all([shop.close(), empty.close()]));

const looks = {
  light: { colorScheme: 'light', viewport: { width: 1200, height: 790 } },
  dark: { colorScheme: 'dark', viewport: { width: 1200, height: 790 } },
  phone: { colorScheme: 'light', viewport: { width: 375, height: 750 } },
} as const;

test.for(Object.keys(looks))('every page fits and has no serious axe finding: %s', async (look) => {
  let page = await signedIn(shop, '', looks[look]);
  async function check(name: string, text: string) {
    await page.getByText(text).filter({ visible: true }).first().waitFor(patiently);
    expect.soft(await seriousFindings(page), name).toEqual([]);
    expect.soft(await page.evaluate('document.documentElement.scrollWidth'), name).toBe(looks[look].viewport.width);
    const folder = process.env.CONSOLE_SCREENSHOTS;
    if (folder) await page.screenshot({ path: `${folder}/${look}-${name}.png` });
  }
  async function visit(name: string, path: string, text: string) {
    await page.goto(new URL(`/console/${path}`, page.url()).href);
    await check(name, text);
  }

  await check('runs', 'needs approval');
  await visit('sessions', 'sessions', 'idle');
  await visit('approvals', 'approvals', 'high risk');
  await page.goto(`${shop.url}/console/sessions/${waiting}`);
  await button(page, 'Approve').click({ trial: true });
  await page.mouse.move(0, 0);
  await check('session', 'pending');
  await conversation(page).evaluate((element) => element.scrollTo(0, 0));
  await page.locator('summary', { hasText: 'find_order' }).click();
  await check('tool', 'Output');
  await visit('timeline', `sessions/${waiting}?view=timeline`, 'Wait for approval');
  await visit('failed', `sessions/${chat}`, 'An answer that was cut');
  await button(page, 'Delete').click();
  await check('delete', 'Delete for good');
  await visit('missing', 'sessions/gone', 'may have been deleted');
  await visit('schedules', 'schedules', 'yearly');
  await visit('schedule', 'schedules/yearly', 'Triggered');
  await visit('try', 'try', 'Sums up');

  page = await signedIn(empty, '', looks[look]);
  await check('no-runs', 'No runs yet');
  await visit('no-approvals', 'approvals', 'Nothing is waiting');
  await button(page, 'Sign out').click();
  await check('sign-in', 'Sign in to');
});
