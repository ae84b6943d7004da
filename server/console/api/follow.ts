import type { RunFrame } from '#proto';
import { noteFailure, RETRY_MS } from './queries.js';
import { api } from './sign-in.js';

const FIRST_FRAME_MS = 30_000;

/**
 * Hands over each of a run's events once, across any number of connections, until its last.
 * The client's `watch` would do this too, but it parses tool input, and the console shows the exact text.
 */
export async function follow(runId: string, signal: AbortSignal, onFrame: (frame: RunFrame) => void): Promise<void> {
  let after = '';
  let patienceMs = FIRST_FRAME_MS;
  while (!signal.aborted) {
    // A browser has six HTTP/1.1 connections for all its tabs, so a hidden one gives its own back.
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
      continue;
    }
    const stream = new AbortController();
    const drop = (): void => stream.abort();
    document.addEventListener('visibilitychange', drop, { signal: stream.signal });
    signal.addEventListener('abort', drop, { signal: stream.signal });
    let heardAtMs = Date.now();
    const watchdog = setInterval(() => Date.now() - heardAtMs > patienceMs && drop(), RETRY_MS);
    try {
      for await (const frame of api().agents.watchRun({ runId, after }, { signal: stream.signal })) {
        heardAtMs = Date.now();
        const { kind, cursor } = frame;
        if (kind.case === 'accepted') patienceMs = 3 * kind.value.heartbeatMs;
        after = cursor || after;
        onFrame(frame);
        if (kind.case === 'event' && (kind.value.kind.case === 'done' || kind.value.kind.case === 'error')) return;
      }
    } catch (error) {
      if (!stream.signal.aborted && !noteFailure(error)) throw error;
    } finally {
      clearInterval(watchdog);
      drop();
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
