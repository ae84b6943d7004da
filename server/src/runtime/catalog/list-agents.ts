import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { type ListAgentsRequest, type ListAgentsResponseSchema, type NamedAgent, NamedAgentSchema } from '#proto';
import { nameAfter, pageSizeOf, tokenAfter, withinBytes } from '../requests/paging.js';
import type { Catalog } from './catalog.js';

export async function listAgents(
  catalog: Catalog,
  { pageSize, pageToken }: ListAgentsRequest,
): Promise<MessageInitShape<typeof ListAgentsResponseSchema>> {
  async function describe(name: string): Promise<NamedAgent> {
    const agent = catalog.agents.get(name);
    // One MCP server that is down must not hide the other agents.
    const given = await agent?.settings().catch(() => undefined);
    const settings = given && { ...given, model: catalog.qualify(given.model, undefined) };
    return create(NamedAgentSchema, { name, description: agent?.description, settings });
  }

  const after = nameAfter(pageToken);
  const rest = catalog.agentNames.filter((name) => name > after).sort();
  const described = await Promise.all(rest.slice(0, pageSizeOf(pageSize)).map(describe));
  const agents = withinBytes(described, (agent) => toBinary(NamedAgentSchema, agent).length);
  return { agents, nextPageToken: rest.length > agents.length ? tokenAfter(agents.at(-1)?.name) : '' };
}
