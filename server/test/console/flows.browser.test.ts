import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { create, toBinary } from '@bufbuild/protobuf';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Agent, createSession, Session, tool, withAttachments } from '#client';
import { ListSessionsResponseSchema, Scope } from '#proto';
import { until } from '../client/harness.js';
import { scratchFolder } from '../support/databases.js';
import { startHost } from '../support/host.js';
import { button, conversation, expectTexts, open, patiently, say, signedIn } from './browser.js';
import { PIXEL, type Shop, startShop } from './shop.js';

let shop: Shop;
beforeAll(async () => {
  shop = await startShop();
});
afterAll(() => shop.close());

const answers = (page) => conversation(page).locator('.markdown');
const newSession = (options = {}) => createSession({ ...shop.connection, model: 'scripted', ...options });

test('a link signs in once, on any node, and then a token can be pasted', async () => {
  const other = await startHost({ storage: shop.storage });
  onTestFinished(other.close);
  const link = await shop.host.consoleLink(other.url);
  const first = await open(link);
  await first.getByRole('heading', { name: 'Runs', exact: true }).waitFor();
  expect(first.url()).toBe(`${other.url}/console/runs`);

  const second = await open(link.replace('#', 'sessions#'));
  await second.getByText('That link has been used').waitFor();
  await second.getByLabel('Token').fill('wrong');
  await button(second, 'Sign in').click();
  await second.getByRole('alert').getByText('The token is wrong').waitFor();
  const { token, secret } = await shop.clients.host.createToken({ token: { scope: Scope.RUN } });
  await second.getByLabel('Token').fill(` ${secret} `);
  await button(second, 'Sign in').click();
  await second.getByRole('heading', { name: 'Sessions', exact: true }).waitFor();
  expect(await second.evaluate('JSON.stringify(localStorage)')).not.toContain(secret);

  await shop.clients.host.revokeToken({ id: token.id });
  await second.getByText('Sign in again').waitFor();
});

test('a chat needs no key, takes an image, and is the same after a reload', async () => {
  const page = await signedIn(shop, 'try');
  await say(page, 'Hello **there**');
  await expectTexts(answers(page), ['Hello there']);
  await page.locator('[type=file]').setInputFiles({ name: 'dot.png', mimeType: 'image/png', buffer: PIXEL });
  await say(page, 'And again');
  for (const _ of ['live', 'reloaded']) {
    await expectTexts(conversation(page).locator('.status'), ['done', 'done']);
    await expectTexts(conversation(page).locator('.bubble'), ['Hello **there**', 'And again']);
    await expectTexts(answers(page), ['Hello there', 'And again']);
    await expect.poll(() => page.getByAltText('dot.png').evaluate((image) => image.naturalWidth), patiently).toBe(1);
    await page.reload();
  }
});

test('a message that is refused stays in the box', async () => {
  const page = await signedIn(shop, 'try?model=no-such-model');
  await say(page, 'Keep me');
  await page.getByRole('alert').getByText('no-such-model').waitFor();
  expect(await page.getByLabel('Message').inputValue()).toBe('Keep me');
});

test('the inbox shows the exact input, and approving runs the tool once', async () => {
  const page = await signedIn(shop, 'approvals');
  await page.getByText('Nothing is waiting').waitFor();
  const stream = new Agent({ ...shop.connection, agent: 'support' }).stream('Refund me');
  await page.getByText('high risk').waitFor();
  expect(await page.getByLabel('Input').textContent()).toContain('"payment": 9007199254740993,');
  expect(shop.refunds).toEqual([]);
  await button(page, 'Approve').click();
  const { runId, sessionId, text } = await stream;
  expect([text, shop.refunds]).toEqual(['Refunded $49.00', [runId]]);
  await page.getByText('Nothing is waiting').waitFor();

  await page.goto(`${shop.url}/console/sessions/${sessionId}`);
  await expectTexts(page.locator('.moment .label'), [
    ...['Model', 'find_order', 'search_policy'],
    ...['Model', 'Wait for retry', 'Model', 'Wait for approval', 'Approved', 'refund'],
    'Model',
  ]);
});

test('a request that is older than the first page can be answered', async () => {
  const tools = [{ name: 'pay', handler: () => 'paid' }];
  const params = { script: [{ toolCalls: [{ tool: 'pay' }] }] };
  const agent = new Agent({
    ...shop.connection,
    model: 'scripted',
    params,
    tools,
    permission: () => ({ defer: true }),
  });
  const streams = [];
  for (let number = 1; number <= 51; number++) {
    streams.push(agent.stream(`Payment ${number}`));
    await until(streams.at(-1), 'permission_request');
  }
  const page = await signedIn(shop, 'approvals');
  await page.getByText('The newest 50 requests').waitFor();
  await button(page, 'Show older requests').click();
  await button(
    page.getByRole('article').filter({ has: page.getByText('Payment 1', { exact: true }) }),
    'Approve',
  ).click();
  expect((await streams[0]).text).toBe('paid');
  await page.getByText('50 requests', { exact: true }).waitFor();
  agent.abort();
  await page.getByText('Nothing is waiting').waitFor();
});

test('a further page that is refused is reported, and not asked for in a loop', async () => {
  const page = await signedIn(shop);
  const firstPage = create(ListSessionsResponseSchema, { sessions: [{ id: 'first' }], nextPageToken: 'not a token' });
  const body = Buffer.from(toBinary(ListSessionsResponseSchema, firstPage));
  const reads = { first: 0, further: 0 };
  await page.route('**/ListSessions', (route) => {
    const further = route.request().postDataBuffer().includes('not a token');
    reads[further ? 'further' : 'first']++;
    return further ? route.continue() : route.fulfill({ contentType: 'application/proto', body });
  });
  await page.getByRole('link', { name: 'Sessions' }).click();
  await expect.poll(() => reads.first, patiently).toBeGreaterThan(1);
  expect(reads.further).toBeLessThanOrEqual(3 * reads.first);
  await page.getByRole('alert').getByText('not a page token').waitFor();
});

test("a denial's reason reaches the model", async () => {
  const before = [...shop.refunds];
  const page = await signedIn(shop, 'try?agent=support');
  await say(page, 'Refund me too');
  await page.getByLabel('Reason for denying').fill('Refunded last week');
  await button(page, 'Deny').click();
  await answers(page).getByText('Refunded last week').waitFor();
  await expectTexts(page.locator('.turn-end .status'), ['permission denied']);
  expect(shop.refunds).toEqual(before);
});

test('abort stops a run, and keeps its text', async () => {
  const { id } = await newSession({ params: { script: [{ text: 'First never', deltaDelayMs: 600_000 }] } });
  const page = await signedIn(shop, `sessions/${id}`);
  await say(page, 'Go');
  await answers(page).getByText('First').waitFor();
  await button(page, 'Abort').click();
  for (const _ of ['live', 'reloaded']) {
    await expectTexts(page.locator('.turn-end .status'), ['aborted']);
    await expectTexts(answers(page), [expect.stringMatching(/^First ?$/)]);
    await page.reload();
  }
});

test('a session is forked, exported as a snapshot that resumes, and deleted', async () => {
  const session = await newSession();
  await session.send(['Grüße 👋', { data: PIXEL, mediaType: 'image/png' }]);
  await session.send('Second');
  const messages = await session.messages();
  const page = await signedIn(shop, `sessions/${session.id}`);
  await button(page, 'Fork here').first().click();
  await expectTexts(answers(page), ['Grüße 👋']);
  expect(page.url()).not.toContain(session.id);
  await page.goBack();

  const checkpointDir = scratchFolder();
  await expectTexts(answers(page), ['Grüße 👋', 'Second']);
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Export').click()]);
  await download.saveAs(join(checkpointDir, download.suggestedFilename()));
  await button(page, 'Delete').click();
  await button(page, 'Delete for good').click();
  await page.waitForURL('**/console/sessions');
  await expect(session.info()).rejects.toMatchObject({ code: 'session_not_found' });

  const resumed = await Session.resume(session.id, { ...shop.connection, checkpointDir });
  expect(await resumed.messages()).toEqual(messages);
});

test('a link to a run opens its session at that turn', async () => {
  const session = await newSession();
  for (let turn = 1; turn <= 300; turn++) await session.send(`Message ${turn}.`);
  const page = await signedIn(shop, `sessions/${session.id}?turn=20`);
  await page.getByRole('heading', { name: 'Turn 20' }).waitFor();
  const top = async () => (await conversation(page).locator('.bubble').getByText('Message 20.').boundingBox()).y;
  await expect.poll(async () => Math.abs((await top()) - 130), patiently).toBeLessThan(40);
  await button(page, 'Jump to the end').click();
  await answers(page).getByText('Message 300.').waitFor();
});

test('lists are live, are filtered in the address, and work by keyboard', async () => {
  const { id } = await newSession({ metadata: { team: 'blue' } });
  const page = await signedIn(shop, `runs?session=${id}`);
  await page.getByText('No run matches').waitFor();
  const params = { script: [{ delayMs: 600_000 }] };
  const stream = new Agent({ ...shop.connection, params }).stream('Slow', { sessionId: id });
  await expectTexts(page.locator('a.row .status'), ['running']);
  stream.abort();
  await expectTexts(page.locator('a.row .status'), ['aborted']);
  await button(page, 'failed').click();
  await page.getByText('No run matches').waitFor();
  expect(page.url()).toContain('state=failed');

  await page.getByRole('link', { name: 'Sessions' }).click();
  await page.getByLabel('Labels').pressSequentially('team=blue');
  await expectTexts(page.locator('a.row .name'), [id]);
  for (const key of ['Tab', 'ArrowDown', 'Enter']) await page.keyboard.press(key);
  await page.waitForURL(`**/sessions/${id}`);
});

test('a schedule is paused, triggered and resumed', async () => {
  const paused = async () => (await shop.clients.schedules.getSchedule({ name: 'yearly' })).schedule.paused;
  const page = await signedIn(shop, 'schedules');
  await page.getByRole('link', { name: 'yearly' }).click();
  await button(page, 'Pause').click();
  await expect.poll(paused, patiently).toBe(true);
  await button(page, 'Run now').click();
  await button(page, 'Resume').click();
  await expect.poll(paused, patiently).toBe(false);
  await page.getByRole('link', { name: 'Triggered' }).click();
  await expectTexts(answers(page), ['What is new?']);
});

test('text stays text, and an artifact is never a page', async () => {
  const html = `<img src="${shop.url}/seen" onerror="document.title='ran'"><script>document.title='ran'</script>`;
  const markdown = `${html}\n\n![chart](${shop.url}/seen) [a](javascript:alert(1)) [b](/seen) &lt;i&gt;`;
  const files = ['text/html', 'image/svg+xml'].map((mediaType) => ({ data: Buffer.from(html), mediaType, name: html }));
  const fetchPage = tool({
    ...{ name: 'fetch_page', description: '', schema: { type: 'object' } },
    handler: () => withAttachments(html, files),
  });
  const script = [
    { thinking: html, text: markdown, toolCalls: [{ tool: 'fetch_page', input: { html } }] },
    { text: '.' },
  ];
  const session = await newSession({ tools: [fetchPage], params: { script }, metadata: { note: html } });
  await session.send(html);

  const page = await signedIn(shop);
  const seen = [];
  page.on('request', (request) => request.url().endsWith('/seen') && seen.push(request));
  await page.getByRole('link', { name: '<img src' }).click();
  await page.locator('summary', { hasText: 'fetch_page' }).click();
  await expectTexts(page.getByLabel('Output'), [html]);
  await expectTexts(page.locator('.bubble'), [html]);
  await expectTexts(answers(page).first(), [`${html}[image: chart] a b <i>`]);
  await expectTexts(answers(page).locator('a'), ['[image: chart]']);
  expect(await page.locator('main :is(img, script, iframe, i:not(.track *))').count()).toBe(0);

  const saving = page.getByRole('button', { name: 'Download' });
  expect(await saving.count()).toBe(2);
  const [download] = await Promise.all([page.waitForEvent('download'), saving.first().click()]);
  expect(await readFile(await download.path(), 'utf8')).toBe(html);
  expect([seen, await page.title()]).toEqual([[], expect.stringMatching(/^<img src/)]);
});
