import { LRUCache } from 'lru-cache';
import { ConfigError } from '#client';
import type { Provider } from '#proto';
import { quote, Refusal } from '../errors.js';
import type { Model } from '../models/model.js';
import type { HostAgent } from '../tools/host-agent.js';

/** A model, or a way to get it that is tried again until it works. */
export type ModelSource = Model | (() => Promise<Model>);

export interface CatalogOptions {
  readonly models: Readonly<Record<string, ModelSource>>;
  readonly agents: ReadonlyMap<string, HostAgent>;
  readonly env: NodeJS.ProcessEnv;
}

/** The SDKs are large, so each loads on first use. */
const providers = {
  anthropic: {
    prefix: 'claude-',
    defaultModel: 'claude-sonnet-4-6',
    keyVariable: 'ANTHROPIC_API_KEY',
    urlVariable: 'ANTHROPIC_BASE_URL',
    load: async () => (await import('../models/anthropic/index.js')).anthropic,
  },
  openai: {
    prefix: 'gpt-',
    defaultModel: 'gpt-6-sol',
    keyVariable: 'OPENAI_API_KEY',
    urlVariable: 'OPENAI_BASE_URL',
    load: async () => (await import('../models/openai/index.js')).openai,
  },
};

type ProviderName = keyof typeof providers;
const providerNames = Object.keys(providers) as ProviderName[];

const MODEL_NAME = /^[!-~]{1,200}$/;

/** The models and host agents that this node can run. */
export class Catalog {
  readonly agents: ReadonlyMap<string, HostAgent>;
  private readonly named: Map<string, ModelSource>;
  private readonly built = new LRUCache<string, Model>({ max: 256 });
  private readonly env: NodeJS.ProcessEnv;

  constructor({ models, agents, env }: CatalogOptions) {
    const scripted = async (): Promise<Model> => (await import('../models/scripted.js')).scripted();
    this.named = new Map(Object.entries({ scripted, ...models }));
    this.agents = agents;
    this.env = env;
  }

  get modelNames(): string[] {
    return [...this.named.keys()];
  }

  /** The providers that the server's environment enables. */
  get providers(): ProviderName[] {
    // OpenAI-compatible servers often need no key.
    const keyless = (name: ProviderName): boolean => name === 'openai' && Boolean(this.env.OPENAI_BASE_URL);
    return providerNames.filter((name) => this.env[providers[name].keyVariable] || keyless(name));
  }

  get defaultModel(): string {
    const keyed = providerNames.find((name) => this.env[providers[name].keyVariable]);
    return keyed ? providers[keyed].defaultModel : 'scripted';
  }

  /** The name to pin: one that means the same in a later turn, which may not name the provider. */
  qualify(name: string | undefined, provider: Provider | undefined): string {
    if (!provider?.name) return name || this.defaultModel;
    const chosen = providerNames.find((other) => other === provider.name);
    if (!chosen)
      throw new Refusal('unknown_model', `Unknown provider ${quote(provider.name)}: use ${providerNames.join(' or ')}`);
    if (!name) return providers[chosen].defaultModel;
    const implied = this.split(name)?.provider;
    if (!implied) return this.named.has(name) ? name : `${chosen}/${name}`;
    return implied === chosen || name.startsWith(`${implied}/`) ? name : `${chosen}/${name}`;
  }

  /** With `callerKey`, a model that pays with it; the key goes to its own provider only. */
  async model(_tenant: string, name: string, callerKey?: Provider): Promise<Model> {
    const target = this.split(name);
    if (callerKey && target?.provider !== callerKey.name) {
      throw new Refusal(
        'invalid_request',
        `provider.api_key is for ${quote(callerKey.name)}, which does not serve ${quote(name)}`,
      );
    }
    try {
      if (target && callerKey) return await this.build(target.provider, target.model, callerKey.apiKey);
      const model =
        this.built.get(name) ?? (await (target ? this.build(target.provider, target.model) : this.resolve(name)));
      this.built.set(name, model);
      return model;
    } catch (cause) {
      if (!(cause instanceof ConfigError)) throw cause;
      const known = cause.code === 'provider_key_missing' || cause.code === 'adapter_unavailable';
      throw new Refusal(known ? cause.code : 'unknown_model', cause.message);
    }
  }

  private async resolve(name: string): Promise<Model> {
    const source = this.named.get(name);
    if (source) return typeof source === 'function' ? source() : source;
    const choices = `provider/name, claude-…, gpt-… or one of: ${this.modelNames.slice(0, 20).join(', ')}`;
    throw new Refusal('unknown_model', `Unknown model ${quote(name)}. Use ${choices}`);
  }

  private async build(provider: ProviderName, model: string, callerKey?: string): Promise<Model> {
    const { keyVariable, urlVariable, load } = providers[provider];
    if (!callerKey && !this.providers.includes(provider)) {
      const advice = `Set ${keyVariable} for the server, or pass provider.apiKey`;
      throw new Refusal('provider_key_missing', `The model ${quote(model)} needs a key. ${advice}`);
    }
    return (await load())({ model, apiKey: callerKey ?? this.env[keyVariable], baseUrl: this.env[urlVariable] });
  }

  private split(name: string): { provider: ProviderName; model: string } | undefined {
    if (this.named.has(name) || !MODEL_NAME.test(name)) return undefined;
    for (const provider of providerNames) {
      const model = name.startsWith(`${provider}/`) ? name.slice(provider.length + 1) : undefined;
      if (model || name.startsWith(providers[provider].prefix)) return { provider, model: model ?? name };
    }
    return undefined;
  }
}
