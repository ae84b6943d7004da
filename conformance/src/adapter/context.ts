import type { DescMethod } from '@bufbuild/protobuf';
import { Code, ConnectError, type ConnectRouter, type HandlerContext } from '@connectrpc/connect';
import { type ArtifactRef, ErrorDetailSchema, ModelContextService } from '#proto';
import type { Trace } from '../runner/trace.js';
import { refOf, unique } from '../wire/content.js';
import { describeError, rpcName } from '../wire/traced.js';

export const refusal = (status: Code, code: string): ConnectError =>
  new ConnectError(code, status, undefined, [{ desc: ErrorDetailSchema, value: { code } }]);

/** Each runs before its RPC is answered, and can hold the answer back or throw. */
export interface ContextHooks {
  onFence?(context: Context): unknown;
  onRead?(context: Context): unknown;
  onPut?(context: Context): unknown;
}

/** The host's side of one Send or Lookup. */
export class Context {
  readonly token = unique();
  /** From now on, every call fails with stale_epoch. */
  stale = false;
  fencesAsked = 0;
  fencesPassed = 0;
  readonly puts: ArtifactRef[] = [];

  constructor(
    readonly trace: Trace,
    /** The session's artifacts, by hash. */
    readonly artifacts: Map<string, Uint8Array>,
    readonly hooks: ContextHooks,
  ) {}
}

/** Serves ModelContextService for the contexts in `contexts`, by token. */
export function serveContexts(router: ConnectRouter, contexts: ReadonlyMap<string, Context>): void {
  async function answer<T>(
    call: HandlerContext,
    body: (context: Context, admit: () => void) => Promise<T>,
  ): Promise<T> {
    const context = contexts.get(call.requestHeader.get('authorization')?.replace(/^Bearer /i, '') ?? '');
    if (!context) throw refusal(Code.Unauthenticated, 'unauthenticated');
    const name = rpcName(call.method as DescMethod);
    context.trace.note('<', name, {});
    try {
      const result = await body(context, () => {
        if (context.stale) throw refusal(Code.FailedPrecondition, 'stale_epoch');
      });
      context.trace.note('>', name, result);
      return result;
    } catch (error) {
      context.trace.note('>', name, describeError(error));
      throw error;
    }
  }

  router.service(ModelContextService, {
    fence: (_request, call) =>
      answer(call, async (context, admit) => {
        context.fencesAsked++;
        await context.hooks.onFence?.(context);
        admit();
        context.fencesPassed++;
        return {};
      }),

    async *read({ ref }, call) {
      const data = await answer(call, async (context, admit) => {
        admit();
        await context.hooks.onRead?.(context);
        const found = context.artifacts.get(ref?.sha256 ?? '');
        if (!found) throw refusal(Code.NotFound, 'artifact_not_found');
        return found;
      });
      // Two pieces, so that an adapter which reads only the first is caught.
      yield { data: data.subarray(0, data.length >> 1) };
      yield { data: data.subarray(data.length >> 1) };
    },

    put: ({ data, mediaType }, call) =>
      answer(call, async (context, admit) => {
        await context.hooks.onPut?.(context);
        admit();
        const ref = refOf(data, mediaType || 'application/octet-stream');
        context.artifacts.set(ref.sha256, data);
        context.puts.push(ref);
        return { ref };
      }),
  });
}
