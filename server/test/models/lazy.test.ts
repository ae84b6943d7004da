import { expect, it, vi } from 'vitest';
import { anthropic, openai } from '../../src/index.js';
import { API_KEY } from '../support/provider.js';
import { ask, sharedProvider } from './harness.js';

const loaded = vi.hoisted((): string[] => []);
vi.mock('@anthropic-ai/sdk/client', (original) => loaded.push('anthropic') && original());
vi.mock('openai/client', (original) => loaded.push('openai') && original());
const provider = await sharedProvider();

it("loads a vendor's SDK at its first send", async () => {
  const claude = anthropic({ model: 'm', apiKey: API_KEY, baseUrl: provider.url });
  const llama = openai({ model: 'm', apiKey: API_KEY, baseUrl: provider.openaiUrl });
  await vi.dynamicImportSettled();
  expect(loaded).toEqual([]);
  await ask(claude);
  expect(loaded).toEqual(['anthropic']);
  await ask(llama);
  expect(loaded).toEqual(['anthropic', 'openai']);
});
