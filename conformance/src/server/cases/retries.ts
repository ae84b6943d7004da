import { timestampMs } from '@bufbuild/protobuf/wkt';
import { type Attempt, AttemptOutcome, WaitReason } from '#proto';
import { equal, ok, present } from '../../runner/expect.js';
import type { ServerCase } from '../rig.js';

/** Such as `FAILED rate_limited`. */
export const summaryOf = ({ outcome, code }: Attempt): string =>
  outcome === AttemptOutcome.FAILED || outcome === AttemptOutcome.NOT_SENT
    ? `${AttemptOutcome[outcome]} ${code}`
    : AttemptOutcome[outcome];

const dashed = (code: string): string => code.replaceAll('_', '-');

export const retryCases: ServerCase[] = [
  ...['rate_limited', 'overloaded', 'server_error'].map(
    (code): ServerCase => ({
      name: `retry/${dashed(code)}`,
      rule: 'retries',
      async run(t) {
        const run = await t.run({ script: [{ text: 'At last.', fail: { code, times: 1, retryAfterMs: 1 } }] });
        equal('the text', (await run.endsWith('done END_TURN')).text, 'At last.');
        const attempts = await t.attempts(run);
        equal('the attempts', attempts.map(summaryOf), [`FAILED ${code}`, 'SUCCEEDED']);
        equal('distinct request ids', new Set(attempts.map(({ requestId }) => requestId)).size, 2);
      },
    }),
  ),
  {
    name: 'retry/is-bounded',
    rule: 'retries',
    async run(t) {
      const run = await t.run({ maxRetries: 1, script: [{ fail: { code: 'overloaded', retryAfterMs: 1 } }] });
      equal('attempts', (await t.attempts(await run.endsWith('error overloaded'))).length, 2);
    },
  },
  {
    name: 'retry/honours-retry-after',
    rule: 'retries',
    async run(t) {
      const stream = t.start({ script: [{ text: 'Later.', fail: { code: 'rate_limited', retryAfterMs: 50_000 } }] });
      const until = present('until', (await stream.waiting(WaitReason.RETRY)).until);
      // Both times are the server's, so the runner's clock does not matter.
      const createdAt = present('created_at', (await t.getRun(stream.ids.runId)).createdAt);
      const waitMs = timestampMs(until) - timestampMs(createdAt);
      ok('the wait in ms', waitMs >= 49_000, 'about 50000 or more', waitMs);
      await t.abort(stream);
      equal('attempts', (await t.attempts(await stream.endsWith('done ABORTED'))).length, 1);
    },
  },
  {
    name: 'retry/never-a-provider-error',
    rule: 'retries',
    async run(t) {
      const run = await t.run({ script: [{ text: 'Unreached.', fail: { code: 'provider_error', times: 1 } }] });
      await run.endsWith('error provider_error');
      equal('the attempts', (await t.attempts(run)).map(summaryOf), ['FAILED provider_error']);
    },
  },
  {
    name: 'retry/prompt-too-long-with-nothing-to-compact',
    rule: 'compaction',
    async run(t) {
      await (await t.run({ script: [{ fail: { code: 'prompt_too_long' } }] })).endsWith('error prompt_too_long');
    },
  },
  ...['content_unsupported', 'continuation_unsupported', 'transport_fence_unsupported'].map(
    (code): ServerCase => ({
      name: `not-sent/${dashed(code)}`,
      rule: 'not-sent',
      async run(t) {
        const run = await t.run({ script: [{ text: 'Unreached.', fail: { code, times: 1 } }] });
        const attempts = await t.attempts(await run.endsWith(`error ${code}`));
        equal('the attempts', attempts.map(summaryOf), [`NOT_SENT ${code}`]);
        equal('billed', attempts[0]?.billed, false);
      },
    }),
  ),
  {
    name: 'unknown/new-attempt-voids-deltas',
    rule: 'unknown-outcome',
    async run(t) {
      const run = await t.run({ script: [{ text: 'Said once.', fail: { code: 'cut', times: 1 } }] });
      equal('the end of the run', run.outline.slice(-4), [
        'step_start 1.2',
        'text_delta Said once.',
        'step_end 1',
        'done END_TURN',
      ]);
      const attempts = await t.attempts(run);
      equal('the attempts', attempts.map(summaryOf), ['UNKNOWN', 'SUCCEEDED']);
      equal('billed', attempts[0]?.billed, true);
    },
  },
  ...[0, undefined].map(
    (maxUnknownRetries): ServerCase => ({
      name: `unknown/${maxUnknownRetries === 0 ? 'no-new-attempt' : 'two-new-attempts'}`,
      rule: 'unknown-outcome',
      async run(t) {
        const run = await t.run({ maxUnknownRetries, script: [{ text: 'Lost.', fail: { code: 'cut' } }] });
        const attempts = await t.attempts(await run.endsWith('error outcome_unknown'));
        equal('the attempts', attempts.map(summaryOf), Array(1 + (maxUnknownRetries ?? 2)).fill('UNKNOWN'));
        equal('the text that stands', run.text, '');
      },
    }),
  ),
];
