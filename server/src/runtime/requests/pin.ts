/** Turns a request's settings into the agent that its session is pinned to. */
import { create, isFieldSet, toBinary } from '@bufbuild/protobuf';
import { type Pin, PinSchema } from '#log';
import { type AgentSettings, AgentSettingsSchema, PermissionMode, type Provider } from '#proto';
import { quote, Refusal } from '../../errors.js';
import { checkLimit } from '../../limits.js';
import { policyOf } from '../../loop/policy.js';
import { precompile } from '../../tools/schema.js';
import type { Node } from '../node.js';
import { checkSettings } from './check-settings.js';

export interface AgentChoice {
  readonly settings?: AgentSettings;
  readonly agent: string;
  readonly provider?: Provider;
}

export interface Pinning {
  readonly pin: Pin;
  /** How the caller narrows a host agent for one run. */
  readonly overrides?: AgentSettings;
}

export async function resolvePin(
  node: Node,
  tenant: string,
  current: Pin | undefined,
  choice: AgentChoice,
): Promise<Pinning> {
  const { catalog, limits } = node;
  const { provider } = choice;
  const agent = choice.agent || current?.agent;
  if (agent && (provider?.name || provider?.apiKey)) throw locked(agent, 'provider');
  const chosen = agent ? await hostSettings(node, agent) : keepUnset(current?.settings, choice.settings);
  const settings = { ...chosen, model: catalog.qualify(chosen.model, provider) };
  checkLimit(limits, 'settingsBytes', toBinary(AgentSettingsSchema, settings).length, 'The size of the settings');
  await precompile(
    settings.tools?.tools.slice(0, limits.toolsPerAgent).map((tool) => tool.inputSchemaJson || '{}') ?? [],
  );
  checkSettings(limits, settings);
  const model = await catalog.model(tenant, settings.model, provider?.apiKey ? provider : undefined);
  const problem = settings.paramsJson && (await model.paramsProblem?.(settings.paramsJson));
  if (problem) throw new Refusal('invalid_params', problem);
  const { info } = model;
  const pin = create(PinSchema, { settings, model: info, agent });
  return { pin, overrides: agent && choice.settings ? checkNarrowing(pin, choice.settings) : undefined };
}

async function hostSettings({ catalog }: Node, name: string): Promise<AgentSettings> {
  const agent = catalog.agents.get(name);
  if (!agent) throw new Refusal('unknown_agent', `There is no agent ${quote(name)} on this server`);
  return agent.settings();
}

function keepUnset(kept: AgentSettings | undefined, given: AgentSettings | undefined): AgentSettings {
  const changes = Object.entries(given ?? {}).filter(([name, value]) => value !== undefined && name !== '$unknown');
  return { ...(kept ?? create(AgentSettingsSchema)), ...Object.fromEntries(changes) };
}

function checkNarrowing(pin: Pin, given: AgentSettings): AgentSettings {
  const { maxSteps, tokenBudget } = policyOf(pin);
  const asksAboutAll = pin.settings?.permission === PermissionMode.ASK_ALL;
  const narrows: Record<string, boolean> = {
    max_steps: (given.maxSteps ?? 0) >= 1 && (given.maxSteps ?? 0) <= maxSteps,
    token_budget: tokenBudget === 0n || ((given.tokenBudget ?? 0n) >= 1n && (given.tokenBudget ?? 0n) <= tokenBudget),
    // READONLY would run unasked what ASK_ALL asks about.
    permission: given.permission === PermissionMode.READONLY && !asksAboutAll,
  };
  const widening = AgentSettingsSchema.fields.find((field) => isFieldSet(given, field) && !narrows[field.name]);
  if (widening) throw locked(pin.agent, `settings.${widening.name}`);
  return given;
}

const locked = (agent: string, field: string): Refusal =>
  new Refusal('agent_locked', `The host agent ${quote(agent)} can only be narrowed, and ${field} would change it`);
