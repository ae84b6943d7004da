import { serveModel } from '../models/remote/serve-model.js';
import { type ProviderName, providers } from '../runtime/catalog/providers.js';

export interface AdapterOptions {
  readonly model: string;
  readonly port: number;
  readonly host: string;
  readonly api?: 'responses' | 'chat';
}

export async function adapter(provider: ProviderName, { port, host, ...choice }: AdapterOptions): Promise<void> {
  const build = await providers[provider].load();
  const { url, drain } = await serveModel(build(choice), { port, host });
  for (const signal of ['SIGINT', 'SIGTERM']) {
    // A reply that is cut off would be paid for again. A second signal ends the process at once.
    process.once(signal, () => void drain().finally(() => process.exit(0)));
  }
  console.log(`The adapter for ${choice.model} is listening on ${url}`);
}
