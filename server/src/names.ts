/** What an agent, an adapter, an MCP server or a schedule may be called. */
export const NAME = /^[A-Za-z0-9_-]{1,64}$/;
export const NAME_RULE = '1 to 64 letters, digits, _ or -';
