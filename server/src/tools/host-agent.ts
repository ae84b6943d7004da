import type { AgentSettings, Attachment } from '#proto';

/** An agent that the operator defines, with tools that run on the server. */
export interface HostAgent {
  readonly description: string;
  /** Read at the start of every turn. */
  settings(): Promise<AgentSettings>;
  /** Called once for each dispatch, after a fence. A throw is the tool's failure. */
  runTool(call: HostCall): Promise<ToolReport>;
}

export interface HostCall {
  readonly tool: string;
  readonly inputJson: string;
  readonly tenant: string;
  readonly runId: string;
  readonly callId: string;
  readonly idempotencyKey: string;
  /** W3C trace context, when the server traces. */
  readonly traceparent?: string;
  /** Fires on a timeout, an abort or a takeover. */
  readonly signal: AbortSignal;
  /** Whether the call may still start. Ask again after any wait that precedes its effect. */
  fence(): Promise<boolean>;
}

/** What a tool said, before it is checked and stored. */
export interface ToolReport {
  readonly outcome:
    | { readonly case: 'outputJson'; readonly value: string }
    | { readonly case: 'error'; readonly value: string }
    /** It started, and nobody knows how it ended. */
    | { readonly case: 'unknown'; readonly value: string };
  readonly attachments?: readonly Attachment[];
}
