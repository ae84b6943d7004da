import { FinishReason, type LookupResponse, LookupStatus } from '#proto';
import { skip } from '../../runner/case.js';
import { equal, like, oneOf } from '../../runner/expect.js';
import { type Gate, gate } from '../../runner/trial.js';
import { textOf, tokensOf, unique } from '../../wire/content.js';
import type { Context } from '../context.js';
import type { AdapterCase, AdapterRig, SendOptions } from '../rig.js';
import type { Sending } from '../sending.js';
import { DEFAULT_TEXT } from '../upstream.js';
import { checkOpaque, signed } from './opaque.js';

const statusOf = ({ found }: { found: LookupResponse }): string => LookupStatus[found.status];

/** Starts a Send whose reply the provider holds halfway. */
async function halfway(t: AdapterRig, options: SendOptions = {}): Promise<[Sending, Gate]> {
  const rest = gate();
  t.trial.defer(rest.open);
  const sending = t.send({ ...options, reply: { ...options.reply, midway: rest.opened } });
  await sending.arrival();
  return [sending, rest];
}

/** The host dies while the provider is writing, and the next host asks until the answer is final. */
async function crashAndLookUp(
  t: AdapterRig,
  options?: SendOptions,
): Promise<{ found: LookupResponse; context: Context }> {
  if (!t.bench.info.lookup) skip('The adapter declares no lookup.');
  const [sending, rest] = await halfway(t, options);
  await sending.drop();
  await t.trial.pause();
  equal("the provider's connection after the Send dropped", (await sending.arrival()).state, 'open');
  rest.open();
  const answer = await t.trial.until('a final lookup status', async () => {
    const next = await t.lookup(sending.sides.requestId);
    return ['RUNNING', 'NOT_FOUND'].includes(statusOf(next)) ? undefined : next;
  });
  equal('the lookup status', statusOf(answer), 'FOUND');
  sending.requestsMade(1);
  return answer;
}

export const recoveryCases: AdapterCase[] = [
  {
    name: 'cancel/closes-the-connection',
    rule: 'cancel',
    async run(t) {
      const [sending] = await halfway(t);
      const request = await sending.arrival();
      await t.model.cancel({ requestId: sending.sides.requestId });
      await t.trial.until("the close of the provider's connection", () => request.state === 'dropped');
      await sending.settled();
      sending.requestsMade(1);
      equal(
        'done chunks',
        sending.kinds.filter((kind) => kind === 'done'),
        [],
      );
    },
  },
  {
    name: 'cancel/after-the-send-dropped',
    rule: 'cancel',
    async run(t) {
      const [sending] = await halfway(t);
      const request = await sending.arrival();
      await sending.drop();
      await t.model.cancel({ requestId: sending.sides.requestId });
      await t.trial.until("the close of the provider's connection", () => request.state === 'dropped');
    },
  },
  {
    name: 'cancel/spares-other-requests',
    rule: 'cancel',
    async run(t) {
      const [sending, rest] = await halfway(t);
      await t.model.cancel({ requestId: unique() });
      rest.open();
      await sending.completion();
    },
  },
  {
    name: 'cancel/finished-request',
    rule: 'cancel',
    async run(t) {
      const sending = t.send();
      await sending.completion();
      await t.model.cancel({ requestId: sending.sides.requestId });
      await t.model.cancel({ requestId: sending.sides.requestId });
    },
  },
  {
    name: 'lookup/after-the-host-died',
    rule: 'outlive-the-host',
    async run(t) {
      const usage = { input: 21, output: 8, cacheRead: 0 };
      const { found } = await crashAndLookUp(t, { reply: { usage } });
      equal('the text parts', textOf(found.parts), DEFAULT_TEXT.join(''));
      like('done', found.done, { finishReason: FinishReason.COMPLETE });
      like('the usage', tokensOf(found.done?.usage), usage);
    },
  },
  {
    name: 'lookup/puts-blocks-under-its-own-context',
    rule: 'put-before-name',
    async run(t) {
      const { found, context } = await crashAndLookUp(t, signed(t));
      checkOpaque(found.parts, context);
    },
  },
  {
    // The host can die after the last chunk and before its commit.
    name: 'lookup/after-a-delivered-reply',
    rule: 'lookup-answers',
    async run(t) {
      const sending = t.send();
      await sending.completion();
      const answer = await t.lookup(sending.sides.requestId);
      equal('the lookup status', statusOf(answer), 'FOUND');
      equal('the text parts', textOf(answer.found.parts), DEFAULT_TEXT.join(''));
    },
  },
  {
    name: 'lookup/while-running',
    rule: 'lookup-answers',
    async run(t) {
      const [sending] = await halfway(t);
      await sending.drop();
      oneOf('the lookup status', statusOf(await t.lookup(sending.sides.requestId)), ['RUNNING', 'NOT_FOUND']);
    },
  },
  {
    name: 'lookup/cut-reply',
    rule: 'lookup-answers',
    async run(t) {
      const sending = t.send({ reply: { midway: 'reset' } });
      await sending.settled();
      oneOf('the lookup status', statusOf(await t.lookup(sending.sides.requestId)), ['UNKNOWN', 'NOT_FOUND']);
    },
  },
  {
    name: 'lookup/unseen-request',
    rule: 'lookup-answers',
    async run(t) {
      oneOf('the lookup status', statusOf(await t.lookup(unique())), ['UNKNOWN', 'NOT_FOUND', 'NOT_FOUND_FINAL']);
    },
  },
  {
    name: 'lookup/is-fenced',
    rule: 'lookup-fenced',
    async run(t) {
      const sending = t.send();
      await sending.completion();
      const answer = await t.lookup(sending.sides.requestId, {
        onFence(context) {
          context.stale = true;
        },
      });
      equal('the lookup status', statusOf(answer), 'STALE_EPOCH');
      equal('the parts', answer.found.parts, []);
    },
  },
];
