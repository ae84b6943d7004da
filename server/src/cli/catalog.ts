import { connect } from '#client';
import { NamedAgentSchema, NamedModelSchema, PermissionMode } from '#proto';
import { type ClientOptions, collect, printList, word } from './listing.js';
import { note } from './terminal.js';

export async function listAgents(options: ClientOptions): Promise<void> {
  const { host } = connect(options);
  const agents = await collect(
    options,
    (page) => host.listAgents(page),
    (page) => page.agents,
  );
  printList(options, NamedAgentSchema, agents, {
    AGENT: (agent) => agent.name,
    MODEL: (agent) => agent.settings?.model,
    PERMISSION: (agent) => word(PermissionMode, agent.settings?.permission),
    TOOLS: (agent) => (agent.settings ? (agent.settings.tools?.tools.length ?? 0) : 'unavailable'),
    DESCRIPTION: (agent) => agent.description,
  });
}

export async function listModels(options: ClientOptions): Promise<void> {
  const { host } = connect(options);
  let summary = '';
  const models = await collect(
    options,
    (page) => host.listModels(page),
    ({ models, providers, defaultModel }) => {
      summary = `Default: ${defaultModel}. Providers with a key: ${providers.join(', ') || 'none'}.`;
      return models;
    },
  );
  printList(options, NamedModelSchema, models, {
    MODEL: (model) => model.name,
    ADAPTER: (model) => model.info?.adapter ?? 'unavailable',
    SERVES: (model) => model.info?.name,
  });
  if (!options.json) note(summary);
}
