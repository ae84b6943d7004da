import type { ArtifactRef, Completion, ContextGrant, LookupStatus, ModelChunk, ModelInfo, Part, Prompt } from '#proto';

export type Result<T, Code extends string = string> =
  { readonly ok: true; readonly value: T } | { readonly ok: false; readonly error: { readonly code: Code } };

export const ok = <T>(value: T): Result<T, never> => ({ ok: true, value });
export const failed = <Code extends string>(code: Code): Result<never, Code> => ({ ok: false, error: { code } });

/** The contract between the loop and a provider. `model.proto` states the same rules for the wire. */
export interface Model {
  readonly info: ModelInfo;
  /**
   * Makes at most one transport attempt, and awaits `context.fence()` just before it leaves.
   * A failure before content is one `rejected` chunk. Throwing, or ending without a terminal
   * chunk, means that the outcome is unknown.
   */
  send(request: ModelRequest, context: ModelContext, options?: CallOptions): AsyncIterable<ModelChunk>;
  /** Says what is wrong with an agent's params, if anything, so that its run is refused before it starts. */
  paramsProblem?(paramsJson: string): string | undefined | Promise<string | undefined>;
  /** Required when `info.lookup` is set. Fenced like `send`. */
  lookup?(
    requestId: string,
    context: ModelContext,
    options?: CallOptions,
  ): Promise<Result<LookupResult, 'stale_epoch'>>;
  /** Stops a request that an earlier host process sent. Only a model that outlives the host has one. */
  cancel?(requestId: string): Promise<void>;
}

export interface CallOptions {
  /** Aborts the provider call, except that a model which outlives the host carries on after `HOST_GONE`. */
  readonly signal?: AbortSignal;
  /** W3C trace context, when the server traces. */
  readonly traceparent?: string;
}

/** The abort reason of a node that lost its session: another node may still want the reply. */
export const HOST_GONE: Error = new Error('The host let go of the request');

export interface ModelRequest {
  /** Unique to this attempt. */
  readonly requestId: string;
  /** How many requests this step has made, this one included. */
  readonly attempt: number;
  /** The exact rendering: an encoded `Prompt`. Built on first use. */
  readonly bytes: Uint8Array;
  /**
   * `bytes`, decoded; never mutate it. In process, `tools` and each message keep their identity
   * from step to step, so a `WeakMap` can cache their provider form.
   */
  readonly prompt: Prompt;
}

export interface ModelContext {
  readonly sessionId: string;
  readonly epoch: number;
  /** How an adapter in another process reaches this context. Set when `info.remote` is. */
  readonly grant?: ContextGrant;
  /** Fails after a takeover or an abort, and waits while the database is unreachable. */
  fence(): Promise<Result<void, 'stale_epoch'>>;
  /** After a failure, reject with `content_unsupported`; the host reports the cause itself. */
  read(ref: ArtifactRef): Promise<Result<Uint8Array, 'artifact_not_found' | 'artifact_corrupt' | 'stale_epoch'>>;
  put(bytes: Uint8Array, mediaType?: string): Promise<ArtifactRef>;
}

export type LookupResult =
  | { readonly status: LookupStatus.FOUND; readonly parts: Part[]; readonly done: Completion }
  | {
      readonly status:
        | LookupStatus.RUNNING
        | LookupStatus.NOT_FOUND
        | LookupStatus.NOT_FOUND_FINAL
        | LookupStatus.UNKNOWN;
    };
