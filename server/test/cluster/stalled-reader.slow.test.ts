import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createConnectTransport } from '@connectrpc/connect-node';
import { expect, onTestFinished, test } from 'vitest';
import { Agent, connect } from '#client';
import type { RunFrame } from '#proto';
import { gate } from '../support/async.js';
import { startHost } from '../support/host.js';
import { startProvider } from '../support/provider.js';
import { MODEL } from './rig/cluster.js';

const READERS = 40;
const MiB = 1024 * 1024;
/** Far more than the sockets and HTTP/2 windows on the way can hold. */
const DELTAS = Array.from({ length: 512 }, (_, i) => `${i} `.padEnd(16 * 1024, 'x'));
const TEXT = DELTAS.join('');

function heldMiB() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  const { heapUsed, external } = process.memoryUsage();
  return (heapUsed + external) / MiB;
}

test.for(['WatchRun', 'Exchange'])(
  'readers that stop reading %s hold up no run and grow no buffer',
  async (rpc, { annotate }) => {
    const provider = await startProvider();
    onTestFinished(provider.close);
    const host = await startHost({ env: provider.env });
    onTestFinished(host.close);
    const rest = gate();
    provider.reply({ text: DELTAS, hold: rest.opened });
    const run = new Agent({ ...host.connection, model: MODEL }).stream('Write a lot');
    const runId = await run.runId;

    async function* frames(): AsyncGenerator<RunFrame> {
      const transport = createConnectTransport({ baseUrl: host.url, httpVersion: '2' });
      const { agents } = connect({ transport, token: host.token });
      if (rpc === 'WatchRun') return yield* agents.watchRun({ runId });
      async function* watch() {
        yield { calls: [{ id: 1, request: { case: 'watchRun', value: { runId } } as const }] };
      }
      for await (const { replies } of agents.exchange(watch())) yield* replies.flatMap((reply) => reply.frames);
    }
    const readers = Array.from({ length: READERS }, frames);
    await Promise.all(readers.map((reader) => reader.next()));

    const before = heldMiB();
    rest.open();
    expect((await run).text === TEXT).toBe(true);
    const grownMiB = Math.round(heldMiB() - before);
    const unreadMiB = (READERS * TEXT.length) / MiB;
    await annotate(`${grownMiB} MiB held, with ${unreadMiB} MiB unread`);
    // The run, its caller and the provider keep a few copies of the text, and each reader has a frame on its way.
    expect(grownMiB).toBeLessThan((8 * TEXT.length) / MiB + 2 * READERS);

    let text = '';
    for await (const { kind } of readers[0]) {
      if (kind.case === 'event' && kind.value.kind.case === 'textDelta') text += kind.value.kind.value.delta;
    }
    expect(text === TEXT).toBe(true);
  },
);
