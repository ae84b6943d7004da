import { quote } from '../errors.js';
import type { ModelSource } from '../runtime/catalog/catalog.js';
import { isEnabled, providers, splitModelName } from '../runtime/catalog/providers.js';
import { blaming, type KeyPath, Mistake } from './mistake.js';
import type { ModelConfig } from './schema.js';
import { checkHeaderValue, readHeaders, readVariable } from './secrets.js';

/** Builds a model now, so that a mistake stops start-up. A remote adapter may come up later. */
export async function buildModel(config: ModelConfig, env: NodeJS.ProcessEnv, path: KeyPath): Promise<ModelSource> {
  if (config.adapter === 'scripted') return (await import('../models/scripted.js')).scripted(config);
  if (config.adapter === 'remote') {
    const at = [...path, 'tokenEnv'];
    const token = checkHeaderValue(readVariable(env, config.tokenEnv, at), at);
    return async () => (await import('../models/remote/index.js')).remote({ url: config.url, token });
  }
  const { adapter, apiKeyEnv, baseUrl } = config;
  // The provider's own key goes only to the provider's own address.
  if (adapter === 'anthropic' && baseUrl && !apiKeyEnv) throw new Mistake([...path, 'baseUrl'], 'It needs apiKeyEnv');
  const { keyVariable, urlVariable, load } = providers[adapter];
  const providerKey = baseUrl ? '' : (env[keyVariable] ?? '');
  const options = {
    ...config,
    apiKey: apiKeyEnv ? readVariable(env, apiKeyEnv, [...path, 'apiKeyEnv']) : providerKey,
    baseUrl: baseUrl ?? env[urlVariable],
    headers: readHeaders(env, config, path),
  };
  return blaming(path, async () => (await load())(options));
}

/** A host agent never gets a caller's key, so a model that lacks one could never answer. */
export function checkModelName(name: string, configured: string[], env: NodeJS.ProcessEnv, path: KeyPath): void {
  const named = ['scripted', ...configured];
  if (named.includes(name)) return;
  const provider = splitModelName(name)?.provider;
  if (!provider) {
    const choices = `provider/name, claude-…, gpt-… or one of: ${named.join(', ')}`;
    throw new Mistake(path, `Unknown model ${quote(name)}. Use ${choices}`, 'unknown_model');
  }
  if (!isEnabled(provider, env)) {
    throw new Mistake(path, `${name} needs ${providers[provider].keyVariable}`, 'provider_key_missing');
  }
}
