/** The only file that loads the MCP SDK. */
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport, StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import {
  CallToolResultSchema,
  ListToolsResultSchema,
  McpError,
  type Tool,
  ToolListChangedNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'pino';
import { Agent } from 'undici';
import { messageOf } from '../../errors.js';
import { version } from '../../package-path.js';
import { scrub } from '../../redact.js';
import { MAX_TIMER_MS } from '../../timing.js';
import type { HostCall, ToolReport } from '../host-agent.js';
import type { McpEndpoint } from './endpoint.js';
import { reportOf } from './results.js';

/** The loop owns a call's time limit, and enforces it through the signal. */
const NO_TIMEOUT_MS = MAX_TIMER_MS;
/** The default one gives up on a call that is silent for five minutes. */
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
/** What the SDK would hand a child unasked. */
const INHERITED = ['HOME', 'LOGNAME', 'PATH', 'SHELL', 'TERM', 'USER'];

/** A call that failed before the server could have begun it. */
export class Undelivered extends Error {}

/** One child process or HTTP session. Once lost, it stays lost. */
export class Link {
  readonly lost: Promise<void>;
  alive = true;
  private readonly client = new Client({ name: 'fenceline', version });
  private readonly calls = new Set<Promise<unknown>>();
  private probing?: Promise<void>;

  constructor(
    private readonly endpoint: McpEndpoint,
    private readonly logger: Logger,
    onToolsChanged: () => void,
  ) {
    this.client.setNotificationHandler(ToolListChangedNotificationSchema, onToolsChanged);
    this.lost = new Promise((resolve) => {
      this.client.onclose = () => {
        this.alive = false;
        resolve();
      };
    });
  }

  async open(signal: AbortSignal): Promise<void> {
    await this.client.connect(this.transport(), { signal, timeout: NO_TIMEOUT_MS });
    // Over HTTP nothing closes when the server dies, and its calls would wait out their time limits.
    if ('url' in this.endpoint.address) this.client.onerror = () => void this.probe();
  }

  async listTools(signal: AbortSignal): Promise<Tool[]> {
    const tools: Tool[] = [];
    if (!this.client.getServerCapabilities()?.tools) return tools;
    let cursor: string | undefined;
    do {
      const request = { method: 'tools/list', params: { cursor } };
      const page = await this.client.request(request, ListToolsResultSchema, { signal, timeout: NO_TIMEOUT_MS });
      tools.push(...page.tools);
      cursor = page.nextCursor;
    } while (cursor);
    return tools;
  }

  /** One attempt. Throws only `Undelivered`. */
  async call(name: string, input: Record<string, unknown>, call: HostCall): Promise<ToolReport> {
    const { endpoint } = this;
    if (!this.alive) throw new Undelivered('its connection was lost');
    // Not `callTool`, which turns a result that misses its output schema into an error, after the effect.
    const params = { name, arguments: input, _meta: metaOf(call) };
    const options = { signal: call.signal, timeout: NO_TIMEOUT_MS };
    const answer = this.client.request({ method: 'tools/call', params }, CallToolResultSchema, options);
    this.calls.add(answer);
    try {
      return reportOf(await answer, endpoint.secrets);
    } catch (error) {
      // A call that was given up is the only sign of a server that hangs.
      if (call.signal.aborted) void this.probe();
      const reason = reasonOf(error, endpoint);
      if (this.alive && error instanceof McpError) return { outcome: { case: 'error', value: reason } };
      await this.probing;
      if (wasTurnedAway(error)) throw new Undelivered(reason);
      const value = `The MCP server ${endpoint.name} gave no answer (${reason}). The call's effect may or may not have happened.`;
      return { outcome: { case: 'unknown', value } };
    } finally {
      this.calls.delete(answer);
    }
  }

  async close(): Promise<void> {
    this.alive = false;
    await this.client.close();
    // The SDK waits for a child's pipes to close, and one that a launcher started can outlive it and hold them.
    this.client.transport?.onclose?.();
  }

  /** Closes the link if the server has gone, hangs, or has forgotten the session. */
  private async probe(): Promise<void> {
    if (!this.alive || this.probing) return;
    const answered = this.client.ping({ timeout: NO_TIMEOUT_MS }).then(
      () => true,
      (error) => error instanceof McpError,
    );
    // A server that does one thing at a time answers only after the calls that came before.
    const overdue = Promise.allSettled(this.calls).then(() => sleep(this.endpoint.connectMs, false, { ref: false }));
    this.probing = Promise.race([answered, overdue]).then((well) => (well ? undefined : this.close()));
    await this.probing;
    this.probing = undefined;
  }

  private transport(): Transport {
    const { address, maxMessageBytes } = this.endpoint;
    if ('url' in address) {
      const requestInit = { headers: address.headers, dispatcher };
      return new StreamableHTTPClientTransport(new URL(address.url), { requestInit });
    }
    // Node leaves out a variable whose value is undefined.
    const withheld: object = Object.fromEntries(INHERITED.map((name) => [name, undefined]));
    const transport = new StdioClientTransport({
      ...address,
      args: [...address.args],
      env: { ...withheld, ...address.env },
      stderr: 'pipe',
      maxBufferSize: maxMessageBytes,
    });
    if (transport.stderr instanceof Readable) {
      createInterface(transport.stderr).on('line', (line) => this.logger.info(scrub(line, this.endpoint.secrets)));
    }
    return transport;
  }
}

/** What a function tool finds in its context. */
const metaOf = ({ tenant, runId, callId, idempotencyKey, traceparent }: HostCall): Record<string, unknown> => ({
  'fenceline/tenant': tenant,
  'fenceline/runId': runId,
  'fenceline/callId': callId,
  'fenceline/idempotencyKey': idempotencyKey,
  traceparent,
});

const causeCodeOf = (error: unknown): string | undefined =>
  ((error as Error | undefined)?.cause as NodeJS.ErrnoException | undefined)?.code;

export const reasonOf = (error: unknown, endpoint: McpEndpoint): string =>
  scrub(causeCodeOf(error) ?? messageOf(error), endpoint.secrets, 500);

/** A refused connection, or a status that a server gives before it looks at the call. */
const wasTurnedAway = (error: unknown): boolean =>
  causeCodeOf(error) === 'ECONNREFUSED' ||
  (error instanceof StreamableHTTPError && [400, 401, 403, 404, 413, 429].includes(error.code ?? 0));
