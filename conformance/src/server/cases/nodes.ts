import { equal, like } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { FOREVER_MS, silent } from '../script.js';
import { resumeEverywhere, resumeMidReply, varied } from './cursors.js';
import { asking } from './permissions.js';
import { textsOf } from './sessions.js';

export const nodeCases: ServerCase[] = [
  {
    name: 'nodes/decision-and-result-elsewhere',
    rule: 'any-node',
    async run(t) {
      const [a, b, c] = t.nodes();
      const stream = a.start(asking);
      await b.decide(stream, (await stream.asked()).id);
      await c.submit(stream, (await stream.dispatch()).callId);
      equal('dispatches', (await stream.endsWith('done END_TURN')).dispatches.length, 1);
    },
  },
  {
    name: 'nodes/live-deltas-and-abort-elsewhere',
    rule: 'any-node',
    async run(t) {
      const [a, b, c] = t.nodes();
      const stream = a.start({ script: [{ text: 'Relayed unseen', deltaDelayMs: FOREVER_MS }] });
      const watcher = b.watch((await stream.accepted()).runId);
      equal('the first delta', await watcher.event('textDelta'), await stream.event('textDelta'));
      await c.abort(stream);
      equal('the events', (await watcher.endsWith('done ABORTED')).outline, (await stream.finished()).outline);
    },
  },
  {
    name: 'nodes/cursors-work-anywhere',
    rule: 'any-node',
    async run(t) {
      const [a, b] = t.nodes();
      await resumeEverywhere(b, await a.run(varied));
    },
  },
  {
    name: 'nodes/resume-inside-a-live-reply',
    rule: 'any-node',
    async run(t) {
      const [a, b] = t.nodes();
      await resumeMidReply(a, b);
    },
  },
  {
    name: 'nodes/turns-alternate',
    rule: 'any-node',
    async run(t) {
      const [a, b, c] = t.nodes();
      const { id: sessionId } = await c.createSession();
      for (const [index, node] of [a, b, a, c].entries()) await node.run({}, { sessionId, prompt: `${index}` });
      equal('the history', textsOf(await b.messages(sessionId)).join(''), '00112233');
    },
  },
  {
    name: 'nodes/racing-repeats-start-one-run',
    rule: 'any-node',
    async run(t) {
      const requestId = unique();
      const runs = await Promise.all(t.nodes().map((node) => node.run({}, { requestId })));
      equal('distinct runs', new Set(runs.map(({ ids }) => ids.runId)).size, 1);
    },
  },
  {
    name: 'nodes/busy-everywhere',
    rule: 'any-node',
    async run(t) {
      const [a, b] = t.nodes();
      const { runId, sessionId } = await a.start(silent).accepted();
      like('the detail', await refused(b.start({}, { sessionId }).accepted(), 'session_busy'), { runId });
    },
  },
];
