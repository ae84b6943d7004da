import { type Run, RunState, WaitReason } from '#proto';
import { equal, like, ok, present } from '../../runner/expect.js';
import { unique } from '../../wire/content.js';
import { allPages, output } from '../caller.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { oneCall } from '../script.js';
import { asking } from './permissions.js';

const idsOf = ({ runs }: { runs: readonly Run[] }): string[] => runs.map(({ id }) => id);

export const runCases: ServerCase[] = [
  {
    name: 'run/outlives-its-stream',
    rule: 'dropped-streams',
    async run(t) {
      const stream = t.start({ script: [{ delayMs: 300, text: 'Unwatched.' }] });
      const { runId } = await stream.accepted();
      await stream.drop();
      await t.trial.until('the end of the run', async () => (await t.getRun(runId)).finishedAt);
      equal('the text', (await t.watch(runId).endsWith('done END_TURN')).text, 'Unwatched.');
    },
  },
  {
    name: 'request-id/repeat-streams-the-same-run',
    rule: 'request-ids',
    async run(t) {
      const requestId = unique();
      const first = await t.run(oneCall(), { requestId });
      const again = await t.run(oneCall(), { requestId });
      equal('the run', again.ids.runId, first.ids.runId);
      equal('the events', again.outline, first.outline);
      equal('dispatches', again.dispatches, []);
    },
  },
  {
    name: 'request-id/racing-repeats-start-one-run',
    rule: 'request-ids',
    async run(t) {
      const fields = { requestId: unique(), sessionId: (await t.createSession()).id };
      const runs = await Promise.all([1, 2, 3, 4].map(() => t.run({}, fields)));
      equal('distinct runs', new Set(runs.map(({ ids }) => ids.runId)).size, 1);
      like('the session', await t.getSession(fields.sessionId), { turns: 1 });
    },
  },
  {
    name: 'request-id/reused-for-other-input',
    rule: 'request-ids',
    async run(t) {
      const requestId = unique();
      await t.run({}, { requestId, prompt: 'One.' });
      await refused(t.start({}, { requestId, prompt: 'Two.' }).accepted(), 'request_id_reused');
    },
  },
  {
    name: 'request-id/empty-always-starts-a-run',
    rule: 'request-ids',
    async run(t) {
      const first = await t.run();
      like('the second run', (await t.run({}, { sessionId: first.ids.sessionId })).ids, { turn: 2 });
    },
  },
  {
    name: 'get-run/finished',
    rule: 'reading-runs',
    async run(t) {
      const stream = await t.run(oneCall(), { prompt: 'A short title' });
      const { runId: id, sessionId } = stream.ids;
      const run = await t.getRun(id);
      like('the run', run, {
        id,
        sessionId,
        turn: 1,
        state: RunState.DONE,
        model: 'scripted',
        title: 'A short title',
        steps: 2,
      });
      equal('the outcome', run.outcome, { case: 'done', value: await stream.event('done') });
      present('created_at', run.createdAt);
      present('finished_at', run.finishedAt);
    },
  },
  {
    name: 'get-run/timeline',
    rule: 'reading-runs',
    async run(t) {
      const run = await t.run(asking);
      const kinds = (await t.timeline(run)).map(({ kind }) => kind.case).filter((kind) => kind !== 'wait');
      equal('the timeline, without waits', kinds, ['attempt', 'decision', 'tool', 'attempt']);
      for (const { sha256, bytes } of await t.attempts(run)) {
        ok("an attempt's hash and length", /^[0-9a-f]{64}$/.test(sha256) && bytes > 0, 'both', { sha256, bytes });
      }
    },
  },
  {
    name: 'get-run/events-are-committed-first',
    rule: 'committed-first',
    async run(t) {
      const stream = t.start();
      await stream.event('done');
      const [run, messages] = await Promise.all([t.getRun(stream.ids.runId), t.messages(stream.ids.sessionId)]);
      equal('the state right after done', RunState[run.state], 'DONE');
      equal('messages right after done', messages.length, 2);
    },
  },
  {
    name: 'list-runs/pages-newest-first',
    rule: 'paging',
    async run(t) {
      const { id: sessionId } = await t.createSession();
      const made: string[] = [];
      while (made.length < 3) made.unshift((await t.run({}, { sessionId })).ids.runId);
      const pages = await allPages((pageToken) => t.agents.listRuns({ sessionId, pageSize: 2, pageToken }));
      equal('the runs', pages.flatMap(idsOf), made);
      equal(
        'pages over the size',
        pages.filter(({ runs }) => runs.length > 2),
        [],
      );
    },
  },
  {
    name: 'list-runs/filters',
    rule: 'reading-runs',
    async run(t) {
      const { runId: finished, sessionId } = (await t.run()).ids;
      const stream = t.start(asking, { sessionId });
      await stream.asked();
      const list = async (filter: object): Promise<string[]> =>
        idsOf(await t.agents.listRuns({ sessionId, ...filter }));
      equal('DONE', await list({ state: RunState.DONE }), [finished]);
      equal('WAITING', await list({ state: RunState.WAITING }), [stream.ids.runId]);
      equal('waiting for APPROVAL', await list({ waitingFor: WaitReason.APPROVAL }), [stream.ids.runId]);
      equal('waiting for EXECUTOR', await list({ waitingFor: WaitReason.EXECUTOR }), []);
    },
  },
  {
    name: 'paging/invalid-token',
    rule: 'paging',
    async run(t) {
      const request = { sessionId: (await t.createSession()).id, pageToken: 'not a token' };
      await refused(t.agents.listRuns(request), 'invalid_page_token');
      await refused(t.sessions.listSessions(request), 'invalid_page_token');
      await refused(t.sessions.listMessages(request), 'invalid_page_token');
    },
  },
  {
    name: 'not-found/run',
    rule: 'errors',
    async run(t) {
      const request = { runId: unique(), callId: unique(), executorId: t.executorId };
      await refused(t.agents.getRun(request), 'run_not_found');
      await refused(t.watch(request.runId).closed(), 'run_not_found');
      await refused(t.agents.abortRun(request), 'run_not_found');
      await refused(t.agents.releaseRun(request), 'run_not_found');
      await refused(t.agents.decidePermission(request), 'run_not_found');
      await refused(t.agents.submitToolResult({ ...request, ...output('1') }), 'run_not_found');
    },
  },
];
