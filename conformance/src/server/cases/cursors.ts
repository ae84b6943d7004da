import { Thinking } from '#proto';
import { equal } from '../../runner/expect.js';
import type { Caller } from '../caller.js';
import { refused } from '../error-codes.js';
import { checkOrder, joinDeltas, outline } from '../outline.js';
import type { ServerCase } from '../rig.js';
import type { RunStream } from '../run-stream.js';
import { calls, FOREVER_MS, oneCall, type Settings } from '../script.js';
import { asking } from './permissions.js';

/** A run with nine of the ten kinds of event, and deltas that arrive apart. */
export const varied: Settings = {
  ...asking,
  thinking: Thinking.HIGH,
  script: [
    { thinking: 'Let me see.', text: 'Un café 👍 please.', deltaDelayMs: 15, ...calls('act', 'absent') },
    { text: 'Finished.' },
  ],
};

/** Resumes after each cursor of a finished stream, and expects exactly the rest. */
export async function resumeEverywhere(caller: Caller, whole: RunStream): Promise<void> {
  for (const [index, after] of whole.cursors.entries()) {
    const rest = caller.watch(whole.ids.runId, { after });
    await rest.closed();
    const expected = whole.events.slice(index + 1);
    equal(`the events after cursor ${after}`, rest.outline, outline(expected));
    equal(`their fields after cursor ${after}`, joinDeltas(rest.events), joinDeltas(expected));
  }
}

const WORDS = Array.from({ length: 30 }, (_, index) => `word${index}`).join(' ');

/** Drops the stream after its first delta, and picks it up through `resumer`. */
export async function resumeMidReply(starter: Caller, resumer: Caller): Promise<void> {
  const first = starter.start({ script: [{ text: WORDS, deltaDelayMs: 15 }] });
  await first.event('textDelta');
  await first.drop();
  const rest = resumer.watch(first.ids.runId, { after: first.cursors.at(-1) });
  await rest.closed();
  equal('both streams, joined', outline([...first.events, ...rest.events]), [
    'step_start 1.1',
    `text_delta ${WORDS}`,
    'step_end 1',
    'done END_TURN',
  ]);
}

export const cursorCases: ServerCase[] = [
  {
    name: 'cursor/replay-equals-live',
    rule: 'exact-resume',
    async run(t) {
      const live = await t.run(varied);
      equal('the replay', joinDeltas((await t.watch(live.ids.runId).finished()).events), joinDeltas(live.events));
    },
  },
  {
    name: 'cursor/resume-after-every-live-event',
    rule: 'exact-resume',
    run: async (t) => resumeEverywhere(t, await t.run(varied)),
  },
  {
    name: 'cursor/resume-after-every-replayed-event',
    rule: 'exact-resume',
    run: async (t) => resumeEverywhere(t, await t.watch((await t.run(oneCall())).ids.runId).finished()),
  },
  {
    name: 'cursor/resume-inside-a-live-reply',
    rule: 'exact-resume',
    run: (t) => resumeMidReply(t, t),
  },
  {
    name: 'cursor/late-watcher-gets-earlier-deltas',
    rule: 'exact-resume',
    async run(t) {
      const stream = t.start({ script: [{ text: 'Early late', deltaDelayMs: FOREVER_MS }] });
      const first = await stream.event('textDelta');
      equal("the watcher's first delta", await t.watch(stream.ids.runId).event('textDelta'), first);
    },
  },
  {
    name: 'cursor/resume-inside-a-lost-attempt',
    rule: 'voided-deltas',
    async run(t) {
      const live = await t.run({
        script: [{ text: 'Said just once.', deltaDelayMs: 15, fail: { code: 'cut', times: 1 } }],
      });
      const repeat = live.events.findLastIndex((event) => event.case === 'stepStart');
      for (const [index, after] of live.cursors.slice(0, repeat).entries()) {
        const rest = t.watch(live.ids.runId, { after });
        await rest.closed();
        checkOrder([...live.events.slice(0, index + 1), ...rest.events]);
        equal(
          `the end of the stream after cursor ${after}`,
          rest.outline.slice(-4),
          outline(live.events.slice(repeat)),
        );
      }
    },
  },
  {
    name: 'cursor/invalid',
    rule: 'exact-resume',
    async run(t) {
      const { runId } = (await t.run()).ids;
      await refused(t.watch(runId, { after: 'not a cursor' }).closed(), 'invalid_cursor');
    },
  },
  {
    name: 'cursor/watchers-agree',
    rule: 'exact-resume',
    async run(t) {
      const stream = t.start(varied);
      const { runId } = await stream.accepted();
      const watchers = [t.watch(runId), t.watch(runId), t.watch(runId)];
      const { events } = await t.serve(stream);
      for (const watcher of watchers)
        equal("a watcher's events", joinDeltas((await watcher.finished()).events), joinDeltas(events));
    },
  },
  {
    name: 'cursor/stream-holds-only-its-run',
    rule: 'exact-resume',
    async run(t) {
      const first = await t.run({}, { prompt: 'First.' });
      const second = await t.run({}, { prompt: 'Second.', sessionId: first.ids.sessionId });
      for (const run of [first, second])
        equal('the replay', (await t.watch(run.ids.runId).finished()).outline, run.outline);
    },
  },
];
