import { RejectionReason } from '#proto';
import { skip } from '../../runner/case.js';
import { equal, like, ok } from '../../runner/expect.js';
import type { Failure } from '../dialects/dialect.js';
import type { AdapterCase } from '../rig.js';

const { RATE_LIMITED, OVERLOADED, SERVER_ERROR, PROMPT_TOO_LONG, PROVIDER_ERROR } = RejectionReason;

const classes: readonly [Failure, RejectionReason][] = [
  ['rate_limited', RATE_LIMITED],
  ['overloaded', OVERLOADED],
  ['server_error', SERVER_ERROR],
  ['prompt_too_long', PROMPT_TOO_LONG],
  ['bad_request', PROVIDER_ERROR],
  ['bad_key', PROVIDER_ERROR],
  ['no_credit', PROVIDER_ERROR],
];

export const attemptCases: AdapterCase[] = [
  ...classes.map(
    ([failure, reason]): AdapterCase => ({
      name: `rejection/${failure.replaceAll('_', '-')}`,
      rule: 'rejection-classes',
      async run(t) {
        const rejection = await t.send({ reply: { failure } }).rejection([reason], 1);
        if (reason === PROVIDER_ERROR) like('the rejection', rejection, { contentRefused: failure === 'bad_request' });
      },
    }),
  ),
  {
    name: 'rejection/after-http-200',
    rule: 'rejection-classes',
    async run(t) {
      await t.send({ reply: { instead: 'fault-event' } }).rejection([SERVER_ERROR], 1);
    },
  },
  {
    name: 'rejection/retry-after',
    rule: 'rejection-classes',
    async run(t) {
      const sending = t.send({ reply: { failure: 'rate_limited', headers: { 'retry-after': '2' } } });
      like('the rejection', await sending.rejection([RATE_LIMITED], 1), { retryAfterMs: 2000 });
    },
  },
  {
    name: 'rejection/holds-no-key',
    rule: 'adapter-secrets',
    async run(t) {
      const sending = t.send({ reply: { failure: 'bad_key', echoKey: true } });
      const { key } = await sending.arrival();
      if (key.length < 8) skip("The adapter's provider key is under 8 characters, too short to search for.");
      t.trial.trace.conceal(key);
      const { message } = await sending.rejection([PROVIDER_ERROR], 1);
      ok('the message', !message.includes(key), 'no provider key', 'the key');
      ok('info.params_json', !t.bench.info.paramsJson.includes(key), 'no provider key', 'the key');
    },
  },
  {
    name: 'attempt/no-retry',
    rule: 'one-attempt',
    async run(t) {
      const headers = { 'retry-after-ms': '1', 'x-should-retry': 'true' };
      const sending = t.send({ reply: { failure: 'server_error', headers } });
      await sending.settled();
      await t.trial.pause();
      sending.requestsMade(1);
    },
  },
  {
    name: 'attempt/no-redirect',
    rule: 'one-attempt',
    async run(t) {
      const sending = t.send({ reply: { instead: 'redirect' } });
      await sending.settled();
      sending.requestsMade(1);
      equal('the chunks', sending.kinds, ['rejected']);
    },
  },
  {
    name: 'unknown/no-response',
    rule: 'lost-reply',
    run: (t) => t.send({ reply: { instead: 'hang-up' } }).broken(),
  },
  {
    name: 'unknown/connection-reset',
    rule: 'lost-reply',
    run: (t) => t.send({ reply: { midway: 'reset' } }).broken(),
  },
  {
    name: 'unknown/body-ends-early',
    rule: 'lost-reply',
    run: (t) => t.send({ reply: { midway: 'end' } }).broken(),
  },
];
