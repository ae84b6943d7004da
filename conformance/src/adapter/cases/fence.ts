import { Code } from '@connectrpc/connect';
import { RejectionReason } from '#proto';
import { equal, ok } from '../../runner/expect.js';
import { gate } from '../../runner/trial.js';
import { refPart, uniquePng } from '../../wire/content.js';
import { type Context, refusal } from '../context.js';
import type { AdapterCase } from '../rig.js';

const CROWD = 16;
/** Far longer than a request needs to cross a socket, so one that takes this long sat in a queue. */
const TRANSIT_MS = 4000;

const loseEpoch = (context: Context): void => {
  context.stale = true;
};

export const fenceCases: AdapterCase[] = [
  {
    name: 'fence/before-send',
    rule: 'fence-before-send',
    async run(t) {
      const answer = gate();
      const sending = t.send({ onFence: () => answer.opened });
      const { context, upstream } = sending.sides;
      await t.trial.until('a Fence call', () => context.fencesAsked > 0 || upstream.length > 0 || sending.ended);
      await t.trial.pause();
      equal('requests to the provider before the fence passed', upstream.length, 0);
      answer.open();
      await sending.completion();
    },
  },
  {
    name: 'fence/refused',
    rule: 'fence-refused',
    async run(t) {
      const sending = t.send({ onFence: loseEpoch });
      await sending.rejection([RejectionReason.STALE_EPOCH], 0);
      await t.trial.pause();
      sending.requestsMade(0);
    },
  },
  {
    name: 'fence/unavailable-is-asked-again',
    rule: 'fence-unavailable',
    async run(t) {
      const sending = t.send({
        onFence({ fencesAsked }) {
          if (fencesAsked === 1) throw refusal(Code.Unavailable, 'unavailable');
        },
      });
      await sending.completion();
      ok('fences passed', sending.sides.context.fencesPassed > 0, 'at least 1', 0);
    },
  },
  {
    name: 'fence/after-reading-attachments',
    rule: 'fence-last',
    async run(t) {
      t.needsPng();
      const parts = [refPart(t.store(uniquePng(), 'image/png'))];
      await t.send({ parts, onRead: loseEpoch }).rejection([RejectionReason.STALE_EPOCH], 0);
    },
  },
  {
    name: 'fence/after-any-queue',
    rule: 'fence-last',
    alone: true,
    async run(t) {
      // While the provider holds every reply, a pool in the adapter fills and the other requests queue.
      const replies = gate();
      t.trial.defer(replies.open);
      const crowd = Array.from({ length: CROWD }, () => t.send({ reply: { midway: replies.opened } }));
      const arrived = (): number => crowd.filter(({ sides }) => sides.upstream.length > 0).length;
      const limbo = () => crowd.filter(({ sides }) => sides.context.fencesPassed > 0 && sides.upstream.length === 0);
      await t.trial.until('a request to the provider', () => arrived() > 0);
      await t.trial.within(1000, () => arrived() === CROWD);
      const fenced = limbo();
      const stuck = () => limbo().filter((sending) => fenced.includes(sending));
      await t.trial.within(TRANSIT_MS, () => stuck().length === 0);

      const queued = stuck();
      for (const { sides } of queued) loseEpoch(sides.context);
      replies.open();
      for (const sending of crowd) await sending.settled();
      const late = queued.filter(({ sides }) => sides.upstream.length > 0);
      equal('requests that passed the fence, queued, lost their epoch and still left', late.length, 0);
    },
  },
];
