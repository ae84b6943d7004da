import type { MessageInitShape } from '@bufbuild/protobuf';
import { AttachedOutput, encodeAttachment, uploadBytes } from '../attachments.js';
import { messageOf } from '../errors.js';
import type { Dispatch, SubmitToolResultRequest } from '../gen/fenceline/v1/agent_pb.js';
import type { AttachmentSchema } from '../gen/fenceline/v1/content_pb.js';
import { parse } from '../schema.js';
import type { Tool, ToolContext } from '../tool.js';

export interface Report {
  readonly outcome: SubmitToolResultRequest['outcome'];
  readonly attachments?: MessageInitShape<typeof AttachmentSchema>[];
  readonly bytes?: number;
}

export const failure = (message: string): Report => ({ outcome: { case: 'error', value: message } });

/** One start of one tool call. */
export class Execution {
  /** Set once the server will take no result. */
  stopped: Error | undefined;
  readonly #deadline: number;
  #returned = false;
  #controller: AbortController | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly dispatch: Dispatch) {
    this.#deadline = performance.now() + dispatch.timeoutMs;
  }

  /** Never rejects: a failure is a report too. */
  async run(tool: Tool | undefined, runId: string): Promise<Report> {
    if (!tool) return failure(`This caller has no tool named ${this.dispatch.tool}`);
    try {
      const input = await parse(tool.schema, this.dispatch.inputJson);
      if (this.stopped) throw this.stopped;
      return report(await tool.handler(input, this.#context(runId)));
    } catch (error) {
      return failure(messageOf(error) || 'The tool failed');
    } finally {
      this.#returned = true;
      clearTimeout(this.#timer);
    }
  }

  stop(reason: Error): void {
    this.stopped ??= reason;
    clearTimeout(this.#timer);
    if (!this.#returned) this.#controller?.abort(reason);
  }

  #context(runId: string): ToolContext {
    const { callId, idempotencyKey, traceparent } = this.dispatch;
    const signal = (): AbortSignal => this.#signal();
    return {
      runId,
      callId,
      idempotencyKey,
      traceparent: traceparent || undefined,
      get signal() {
        return signal();
      },
    };
  }

  /** Made on first use: a signal and its timer cost more than all the rest of a call. */
  #signal(): AbortSignal {
    if (this.#controller) return this.#controller.signal;
    this.#controller = new AbortController();
    if (this.stopped) this.#controller.abort(this.stopped);
    else if (!this.#returned) {
      const timeOut = (): void => this.stop(new DOMException('The tool call timed out', 'TimeoutError'));
      this.#timer = setTimeout(timeOut, this.#deadline - performance.now());
    }
    return this.#controller.signal;
  }
}

export function report(returned: unknown): Report {
  const { output, attachments } = returned instanceof AttachedOutput ? returned : { output: returned, attachments: [] };
  try {
    const value = JSON.stringify(output) ?? 'null';
    return {
      outcome: { case: 'outputJson', value },
      attachments: attachments.map(encodeAttachment),
      bytes: attachments.reduce((sum, attachment) => sum + uploadBytes(attachment), value.length),
    };
  } catch (error) {
    return undeliverable(error);
  }
}

/** The model must not take this for a call that had no effect. */
export const undeliverable = (error: unknown): Report =>
  failure(`The tool ran, but its result could not be delivered: ${messageOf(error)}`);
