import { serveModel } from '../models/remote/serve-model.js';

export interface AdapterOptions {
  readonly model: string;
  readonly port: number;
  readonly host: string;
  readonly api?: 'responses' | 'chat';
}

const providers = {
  anthropic: async () => (await import('../models/anthropic/index.js')).anthropic,
  openai: async () => (await import('../models/openai/index.js')).openai,
};

export async function adapter(
  provider: keyof typeof providers,
  { port, host, ...choice }: AdapterOptions,
): Promise<void> {
  const build = await providers[provider]();
  const { url, drain } = await serveModel(build(choice), { port, host });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // A reply that is cut off would be paid for again. A second signal ends the process at once.
    process.once(signal, () => void drain().finally(() => process.exit(0)));
  }
  console.log(`The adapter for ${choice.model} is listening on ${url}`);
}
