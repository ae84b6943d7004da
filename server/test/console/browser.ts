import { execFileSync } from 'node:child_process';
import axe from 'axe-core';
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';

export const patiently = { timeout: 60_000 };

let browser: Browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: execFileSync('which', ['chromium']).toString().trim() });
});
afterAll(() => browser.close());

/** A page in a profile of its own. Its test fails if it throws, breaks its policy or calls another address. */
export async function open(url: string, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(patiently.timeout);
  const faults = [];
  const page = await context.newPage();
  page.on('pageerror', (error) => faults.push(error));
  page.on('console', (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

/** Signs in through a link, then goes to `path` in the console. */
export async function signedIn({ host, url }, path = '', options?: BrowserContextOptions) {
  return open((await host.consoleLink(url)).replace('#', `${path}#`), options);
}

export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });

export const conversation = (page: Page) => page.getByRole('region', { name: 'Conversation' });

export const expectTexts = (locator: Locator, texts: unknown[]) =>
  expect.poll(() => locator.allTextContents(), patiently).toEqual(texts);

export async function say(page: Page, text: string) {
  await page.getByLabel('Message').fill(text);
  await page.keyboard.press('Enter');
}

export async function seriousFindings(page: Page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ resultTypes: ["violations"] })');
  return violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
}
