import { Code, ConnectError } from '@connectrpc/connect';
import { LookupStatus, RejectionReason } from '#proto';
import { equal, like } from '../../runner/expect.js';
import { textPart, tokensOf } from '../../wire/content.js';
import {
  answer,
  type Behaviour,
  type Chunk,
  completion,
  delta,
  fakeAdapter,
  rejected,
  replying,
} from '../fake-adapter.js';
import type { ServerCase } from '../rig.js';
import { summaryOf } from './retries.js';

const lost = new ConnectError('The connection to the provider broke', Code.Unknown);
const nameOf = (reason: RejectionReason): string => RejectionReason[reason].toLowerCase();
const dashed = (reason: RejectionReason): string => nameOf(reason).replaceAll('_', '-');

const { RATE_LIMITED, OVERLOADED, SERVER_ERROR } = RejectionReason;
const { CONTENT_UNSUPPORTED, CONTINUATION_UNSUPPORTED, TRANSPORT_FENCE_UNSUPPORTED } = RejectionReason;

/** Replies after which nobody knows what the provider did. */
const doubtful: Record<string, readonly (Chunk | Error)[]> = {
  'stream-fails': [delta('Half'), lost],
  'stream-ends-without-done': [delta('Half')],
  'rejection-after-content': [delta('Half'), rejected({ reason: SERVER_ERROR })],
};

/** Loses its first reply, and answers lookups with these statuses in turn. */
const lookingUp = (...statuses: LookupStatus[]): Behaviour => ({
  ...replying([delta('Whole'), lost], answer('Sent again.')),
  async lookup({ context, index }) {
    await context.fence({});
    const status = statuses[Math.min(index, statuses.length - 1)];
    return status === LookupStatus.FOUND ? { status, parts: [textPart('Whole reply.')], done: completion } : { status };
  },
});

export const modelOutcomeCases: ServerCase[] = [
  ...[RATE_LIMITED, OVERLOADED, SERVER_ERROR].map(
    (reason): ServerCase => ({
      name: `model/retries-${dashed(reason)}`,
      rule: 'retries',
      async run(t) {
        const { model, sends } = await fakeAdapter(
          t,
          replying([rejected({ reason, retryAfterMs: 1 })], answer('Yes.')),
        );
        await (await t.run({ model })).endsWith('done END_TURN');
        equal(
          'the attempt of each Send',
          sends.map(({ request }) => request.attempt),
          [1, 2],
        );
        equal('distinct request ids', new Set(sends.map(({ requestId }) => requestId)).size, 2);
        equal('the bytes of the retry', sends[1]?.request.prompt, sends[0]?.request.prompt);
      },
    }),
  ),
  ...[CONTENT_UNSUPPORTED, CONTINUATION_UNSUPPORTED, TRANSPORT_FENCE_UNSUPPORTED].map(
    (reason): ServerCase => ({
      name: `model/never-retries-${dashed(reason)}`,
      rule: 'not-sent',
      async run(t) {
        const { model, sends } = await fakeAdapter(t, {
          async *send() {
            yield rejected({ reason });
          },
        });
        const run = await (await t.run({ model })).endsWith(`error ${nameOf(reason)}`);
        equal('sends', sends.length, 1);
        equal('the attempts', (await t.attempts(run)).map(summaryOf), [`NOT_SENT ${nameOf(reason)}`]);
      },
    }),
  ),
  {
    name: 'model/failure-before-the-fence',
    rule: 'not-sent',
    async run(t) {
      const second = replying(answer('Yes.'));
      const { model, lookups } = await fakeAdapter(t, {
        ...lookingUp(LookupStatus.UNKNOWN),
        async *send(call) {
          if (call.index === 0) throw lost;
          yield* second.send(call);
        },
      });
      const [first] = await t.attempts(await t.run({ model }));
      equal('the outcome, and whether it was billed', first && [summaryOf(first).split(' ')[0], first.billed], [
        'NOT_SENT',
        false,
      ]);
      equal('lookups', lookups.length, 0);
    },
  },
  ...Object.entries(doubtful).map(
    ([name, reply]): ServerCase => ({
      name: `model/${name}`,
      rule: 'unknown-outcome',
      async run(t) {
        const { model, lookups } = await fakeAdapter(t, replying(reply, answer('Whole.')));
        const run = await t.run({ model });
        equal('the text', (await run.endsWith('done END_TURN')).text, 'Whole.');
        equal('the attempts', (await t.attempts(run)).map(summaryOf), ['UNKNOWN', 'SUCCEEDED']);
        equal('lookups, which the adapter did not declare', lookups.length, 0);
      },
    }),
  ),
  {
    name: 'usage/counts-a-lost-attempt',
    rule: 'usage',
    async run(t) {
      const usage: Chunk = { kind: { case: 'usage', value: { inputTokens: 100n } } };
      const { model } = await fakeAdapter(t, replying([usage, delta('Half')], answer('Whole.')));
      like('the usage', tokensOf((await (await t.run({ model })).event('done')).usage), { input: 103, output: 2 });
    },
  },
  ...Object.entries({
    found: [LookupStatus.FOUND],
    'running-then-found': [LookupStatus.RUNNING, LookupStatus.FOUND],
    'not-found-then-found': [LookupStatus.NOT_FOUND, LookupStatus.FOUND],
  }).map(
    ([name, statuses]): ServerCase => ({
      name: `lookup/${name}`,
      rule: 'lookup-first',
      async run(t) {
        const { model, sends, lookups } = await fakeAdapter(t, lookingUp(...statuses));
        const run = await t.run({ model });
        equal('sends', sends.length, 1);
        equal('the text', (await run.endsWith('done END_TURN')).text, 'Whole reply.');
        equal(
          'the ids looked up',
          lookups.map(({ requestId }) => requestId),
          Array(statuses.length).fill(sends[0]?.requestId),
        );
        like('the attempt', (await t.attempts(run))[0], { recovered: true });
        like('the usage', tokensOf((await run.event('done')).usage), { input: 3, output: 2 });
      },
    }),
  ),
  ...Object.entries({ 'not-found-final': LookupStatus.NOT_FOUND_FINAL, unknown: LookupStatus.UNKNOWN }).map(
    ([name, status]): ServerCase => ({
      name: `lookup/${name}`,
      rule: 'lookup-first',
      async run(t) {
        const { model, sends, lookups } = await fakeAdapter(t, lookingUp(status));
        equal('the text', (await (await t.run({ model })).endsWith('done END_TURN')).text, 'Sent again.');
        equal('lookups and sends', [lookups.length, sends.length], [1, 2]);
      },
    }),
  ),
];
