import { expect, onTestFinished, test } from 'vitest';
import { createSession } from '#client';
import { freshDatabase } from '../support/databases.js';
import { startServer } from '../support/process.js';
import { button, conversation, expectTexts, open, patiently, say } from './browser.js';

const text = Array.from({ length: 150 }, (_, count) => `w${count}`).join(' ');

/** A real `fenceline serve`, entered through the link that it prints, with an answer in mid-stream. */
async function streaming() {
  const env = await freshDatabase();
  async function start(port?: number) {
    const started = await startServer({ env, port, args: ['--lease-ms', '2000'] });
    onTestFinished(() => started.stop());
    return started;
  }
  const server = await start();
  expect(server.output()).not.toContain(server.token);
  const params = { script: [{ text, deltaDelayMs: 100 }] };
  const { id } = await createSession({ ...server.connection, model: 'scripted', params });
  const page = await open(/Console: +(\S+)/.exec(server.output())[1].replace('#', `sessions/${id}#`));
  await say(page, 'Count');
  const answer = conversation(page).locator('.markdown');
  await answer.getByText('w5').waitFor();
  return { server, start, page, answer };
}

test('a reload in mid-stream loses and doubles nothing', async () => {
  const { page, answer } = await streaming();
  const before = await answer.textContent();
  await page.reload();
  await button(page, 'Abort').waitFor();
  await expect.poll(async () => (await answer.textContent()).startsWith(before), patiently).toBe(true);
  const after = await answer.textContent();
  expect(after).toBe(text.slice(0, after.length));
  await expectTexts(page.locator('.turn-end .status'), ['done']);
  await expectTexts(answer, [text]);
  await expectTexts(page.locator('.bubble'), ['Count']);
});

test('a hidden tab gives its connection back, and resumes where it was', async () => {
  const { page, answer } = await streaming();
  const setHidden = (value: boolean) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, 'hidden', { value: hidden, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'));
    }, value);
  const isWatch = (request) => request.url().endsWith('/WatchRun');
  await Promise.all([page.waitForEvent('requestfailed', isWatch), setHidden(true)]);
  await Promise.all([page.waitForRequest(isWatch), setHidden(false)]);
  await expectTexts(page.locator('.turn-end .status'), ['done']);
  await expectTexts(answer, [text]);
});

test('an open page outlasts a killed server, and drops the text that died with it', async () => {
  const { server, start, page, answer } = await streaming();
  await server.stop('SIGKILL');
  await page.getByText('Reconnecting').waitFor();
  await start(server.port);
  await page.getByText('Reconnecting').waitFor({ state: 'hidden' });
  await expectTexts(page.locator('.turn-end .status'), ['done']);
  await expectTexts(answer, [text]);
  await page.getByText('Takeover').first().waitFor();
  await page.getByText('reply lost').first().waitFor();
});
