import { expect, test } from 'vitest';
import { Catalog } from './catalog.js';

test("a caller's model lasts from step to step, and serves no other caller", async () => {
  const catalog = new Catalog({ models: {}, agents: new Map(), env: { OPENAI_BASE_URL: 'http://127.0.0.1:1' } });
  const [mine, yours] = ['my-key', 'your-key'].map((apiKey) => ({ name: 'openai', apiKey }));
  const model = await catalog.model('tenant', 'gpt-6-sol', mine);
  expect(await catalog.model('tenant', 'gpt-6-sol', mine)).toBe(model);
  expect(await catalog.model('tenant', 'gpt-6-sol', yours)).not.toBe(model);
  expect(await catalog.model('tenant', 'gpt-6-sol')).not.toBe(model);
  expect((await catalog.model('tenant', 'gpt-6-astra', mine)).info.name).toBe('gpt-6-astra');
});
