import { ConfigError } from '#client';
import type { ModelInfo, Provider, RegisterAdapterRequest } from '#proto';
import { quote, Refusal } from '../../errors.js';
import type { Model } from '../../models/model.js';
import { NAME } from '../../names.js';
import type { HostAgent } from '../../tools/host-agent.js';
import type { AdapterRegistry } from './adapter-registry.js';
import { ModelCache } from './model-cache.js';
import {
  buildProviderModel,
  isEnabled,
  type ProviderModel,
  type ProviderName,
  providerNames,
  providers,
  splitModelName,
} from './providers.js';

/** A model, or a way to get it that is tried again until it works. */
export type ModelSource = Model | (() => Promise<Model>);

export interface CatalogOptions {
  readonly models: Readonly<Record<string, ModelSource>>;
  readonly agents: ReadonlyMap<string, HostAgent>;
  readonly registry: AdapterRegistry;
  readonly env: NodeJS.ProcessEnv;
}

const tenantKey = (tenant: string, name: string): string => `${tenant}\0${name}`;

function refuse(cause: unknown): never {
  if (!(cause instanceof ConfigError)) throw cause;
  const known = cause.code === 'provider_key_missing' || cause.code === 'adapter_unavailable';
  throw new Refusal(known ? cause.code : 'unknown_model', cause.message);
}

/** The models and host agents that this node can run. */
export class Catalog {
  readonly agents: ReadonlyMap<string, HostAgent>;
  private readonly named: Map<string, ModelSource>;
  private readonly built = new ModelCache();
  /** A model keeps the history that it has rendered, so a caller's lasts as long as its key does. */
  private readonly paidBy = new WeakMap<Provider, Model>();
  private readonly registry: AdapterRegistry;
  private readonly env: NodeJS.ProcessEnv;

  constructor({ models, agents, registry, env }: CatalogOptions) {
    const scripted = async (): Promise<Model> => (await import('../../models/scripted.js')).scripted();
    this.named = new Map(Object.entries({ scripted, ...models }));
    this.agents = agents;
    this.registry = registry;
    this.env = env;
  }

  get agentNames(): string[] {
    return [...this.agents.keys()];
  }

  /** Built in, configured and registered, in order. */
  async modelNames(tenant: string): Promise<string[]> {
    return [...new Set([...this.named.keys(), ...(await this.registry.names(tenant))])].sort();
  }

  /** The providers that the server's environment enables. */
  get providers(): ProviderName[] {
    return providerNames.filter((name) => isEnabled(name, this.env));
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
  async model(tenant: string, name: string, callerKey?: Provider): Promise<Model> {
    const target = this.split(name);
    if (callerKey && target?.provider !== callerKey.name) {
      throw new Refusal(
        'invalid_request',
        `provider.api_key is for ${quote(callerKey.name)}, which does not serve ${quote(name)}`,
      );
    }
    if (target && callerKey) {
      const kept = this.paidBy.get(callerKey);
      if (kept?.info.name === target.model) return kept;
      const model = await buildProviderModel(target, this.env, callerKey.apiKey).catch(refuse);
      this.paidBy.set(callerKey, model);
      return model;
    }
    const load = (): Promise<Model> => (target ? buildProviderModel(target, this.env) : this.resolve(tenant, name));
    return this.built.get(target || this.named.has(name) ? name : tenantKey(tenant, name), load).catch(refuse);
  }

  async register(tenant: string, { name, url, token }: RegisterAdapterRequest): Promise<ModelInfo> {
    if (!NAME.test(name)) {
      throw new Refusal('invalid_request', `name must be 1 to 64 of A-Z a-z 0-9 _ -, not ${quote(name)}`);
    }
    if (this.named.has(name) || this.split(name)) {
      throw new Refusal('name_taken', `${quote(name)} names a built-in or configured model`);
    }
    const { info } = await this.registry.put(tenant, name, { url, token }).catch(refuse);
    this.built.forget(tenantKey(tenant, name));
    return info;
  }

  async unregister(tenant: string, name: string): Promise<void> {
    await this.registry.delete(tenant, name);
    this.built.forget(tenantKey(tenant, name));
  }

  private async resolve(tenant: string, name: string): Promise<Model> {
    const source = this.named.get(name) ?? (await this.registry.find(tenant, name));
    if (source) return typeof source === 'function' ? source() : source;
    const names = (await this.modelNames(tenant)).slice(0, 20).join(', ');
    throw new Refusal(
      'unknown_model',
      `Unknown model ${quote(name)}. Use provider/name, claude-…, gpt-… or one of: ${names}`,
    );
  }

  private split(name: string): ProviderModel | undefined {
    return this.named.has(name) ? undefined : splitModelName(name);
  }
}
