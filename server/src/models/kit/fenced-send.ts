import type { Dispatcher } from 'undici';
import { type ModelChunk, RejectionReason } from '#proto';
import { messageOf } from '../../errors.js';
import type { CallOptions, ModelContext } from '../model.js';
import { rejection } from './chunks.js';
import { Rejected } from './rejections.js';
import { Reply } from './reply.js';
import { Transport } from './transport.js';

export interface SendOptions extends CallOptions {
  /** Kept out of every message, beside the credentials in the request's headers. */
  readonly secrets?: readonly string[];
  /** An undici pool or proxy agent, in place of the shared pool. It must not retry or redirect. */
  readonly dispatcher?: Dispatcher;
}

/** Makes the request through `transport`, and writes what comes back to `reply`. */
export type Exchange = (reply: Reply, transport: Transport) => Promise<unknown>;

/**
 * The body of a `Model.send`. `exchange` starts at the first read. If it throws before using the
 * transport, the reply is a rejection; if it ends later without `reply.done()`, the outcome is
 * unknown. An abort, or a reader that leaves early, closes the provider's connection.
 */
export function fencedSend(
  context: ModelContext,
  { signal, secrets: known = [], dispatcher }: SendOptions,
  exchange: Exchange,
): AsyncIterableIterator<ModelChunk> {
  const secrets = [...known];
  const reply = new Reply(context, secrets);
  const transport = new Transport(context, reply, secrets, dispatcher);
  let started = false;
  let whole = false;

  function close(): void {
    signal?.removeEventListener('abort', abort);
    transport.close(whole);
  }

  function abort(): void {
    reply.fail('The request was aborted');
    close();
  }

  async function start(): Promise<void> {
    started = true;
    if (signal?.aborted) return abort();
    signal?.addEventListener('abort', abort);
    try {
      await exchange(reply, transport);
      reply.fail('The provider ended its stream before the reply was complete');
    } catch (error) {
      if (transport.used) return reply.fail(error);
      const reason = error instanceof Rejected ? error.reason : RejectionReason.PROVIDER_ERROR;
      reply.reject(rejection(reason, messageOf(error)));
    }
  }

  function deliver(value: ModelChunk | undefined): IteratorResult<ModelChunk> {
    if (!value) return { done: true, value };
    whole = value.kind.case === 'done';
    if (whole || value.kind.case === 'rejected') close();
    return { done: false, value };
  }

  function rethrow(error: unknown): never {
    abort();
    throw error;
  }

  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next() {
      if (!started) void start();
      return reply.read().then(deliver, rethrow);
    },
    async return() {
      started = true;
      abort();
      return { done: true, value: undefined };
    },
  };
}
