import type { Tool } from '#client';

export type ToolTraits = Omit<Tool, 'name' | 'schema' | 'handler'>;

export type McpAddress =
  | {
      readonly command: string;
      readonly args: readonly string[];
      readonly cwd: string;
      /** All that the child gets. */
      readonly env: Readonly<Record<string, string>>;
    }
  | { readonly url: string; readonly headers: Readonly<Record<string, string>> };

/** An MCP server as the operator describes it, with its secrets read. */
export interface McpEndpoint {
  readonly name: string;
  readonly address: McpAddress;
  readonly prefix: string;
  readonly only?: readonly string[];
  readonly overrides: Readonly<Record<string, ToolTraits>>;
  /** Removed from whatever the server says. */
  readonly secrets: readonly string[];
  readonly connectMs: number;
  readonly maxMessageBytes: number;
}
