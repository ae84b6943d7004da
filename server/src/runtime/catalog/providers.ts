import { quote, Refusal } from '../../errors.js';
import type { Model } from '../../models/model.js';

/** Each adapter loads on first use, to keep an idle server small. */
export const providers = {
  anthropic: {
    prefix: 'claude-',
    defaultModel: 'claude-sonnet-4-6',
    keyVariable: 'ANTHROPIC_API_KEY',
    urlVariable: 'ANTHROPIC_BASE_URL',
    load: async () => (await import('../../models/anthropic/index.js')).anthropic,
  },
  openai: {
    prefix: 'gpt-',
    defaultModel: 'gpt-6-sol',
    keyVariable: 'OPENAI_API_KEY',
    urlVariable: 'OPENAI_BASE_URL',
    load: async () => (await import('../../models/openai/index.js')).openai,
  },
};

export type ProviderName = keyof typeof providers;
export const providerNames = Object.keys(providers) as ProviderName[];

const MODEL_NAME = /^[!-~]{1,200}$/;

export interface ProviderModel {
  readonly provider: ProviderName;
  readonly model: string;
}

/** Reads `provider/name`, or a bare name with a provider's prefix. */
export function splitModelName(name: string): ProviderModel | undefined {
  if (!MODEL_NAME.test(name)) return undefined;
  for (const provider of providerNames) {
    const model = name.startsWith(`${provider}/`) ? name.slice(provider.length + 1) : undefined;
    if (model || name.startsWith(providers[provider].prefix)) return { provider, model: model ?? name };
  }
  return undefined;
}

/** OpenAI-compatible servers often need no key. */
export const isEnabled = (provider: ProviderName, env: NodeJS.ProcessEnv): boolean =>
  Boolean(env[providers[provider].keyVariable] || (provider === 'openai' && env.OPENAI_BASE_URL));

export async function buildProviderModel(
  { provider, model }: ProviderModel,
  env: NodeJS.ProcessEnv,
  callerKey?: string,
): Promise<Model> {
  const { keyVariable, urlVariable, load } = providers[provider];
  if (!callerKey && !isEnabled(provider, env)) {
    const advice = `Set ${keyVariable} for the server, or pass provider.apiKey`;
    throw new Refusal('provider_key_missing', `The model ${quote(model)} needs a key. ${advice}`);
  }
  return (await load())({ model, apiKey: callerKey ?? env[keyVariable], baseUrl: env[urlVariable] });
}
