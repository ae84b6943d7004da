import { createClient } from '@connectrpc/connect';
import { ModelContextService, RejectionReason, Role, Thinking } from '#proto';
import { contains, equal, like, ok, present } from '../../runner/expect.js';
import { gate } from '../../runner/trial.js';
import { refOf, refPart, sha256, textOf, unique, uniquePng } from '../../wire/content.js';
import { collect } from '../../wire/inbox.js';
import { refused, refusedSoon } from '../error-codes.js';
import {
  adaptersOf,
  answer,
  type Behaviour,
  type Chunk,
  done,
  type FakeAdapter,
  fakeAdapter,
  type ReceivedSend,
  rejected,
  replying,
} from '../fake-adapter.js';
import type { ServerCase, ServerRig } from '../rig.js';
import type { RunStream } from '../run-stream.js';
import { summaryOf } from './retries.js';

const callAct: Chunk[] = [
  { kind: { case: 'part', value: { kind: { case: 'toolCall', value: { tool: 'act', inputJson: '{}' } } } } },
  done,
];

interface Held {
  readonly adapter: FakeAdapter;
  readonly stream: RunStream;
  readonly send: ReceivedSend;
  finish(chunks: Chunk[]): void;
}

/** Starts a run, and hands its Send to the case before the adapter has done anything. */
async function held(t: ServerRig, parts: Parameters<typeof refPart>[0][] = []): Promise<Held> {
  const released = gate();
  t.trial.defer(released.open);
  let reply: Chunk[] = [];
  const adapter = await fakeAdapter(t, {
    info: { accepts: ['image/png'] },
    async *send() {
      await released.opened;
      yield* reply;
    },
  });
  const stream = t.start({ model: adapter.model }, { parts: parts.map(refPart) });
  await stream.accepted();
  const send = await t.trial.until('a Send', () => adapter.sends[0]);
  const finish = (chunks: Chunk[]): void => {
    reply = chunks;
    released.open();
  };
  return { adapter, stream, send, finish };
}

export const modelHostCases: ServerCase[] = [
  {
    name: 'adapters/register-and-unregister',
    rule: 'registering-adapters',
    async run(t) {
      const { model } = await fakeAdapter(t, replying(answer('From afar.')));
      equal('the text', (await t.run({ model })).text, 'From afar.');
      await t.host.unregisterAdapter({ name: model });
      await refusedSoon(t.trial, () => t.createSession({ model }), 'unknown_model');
    },
  },
  {
    name: 'adapters/built-in-name',
    rule: 'registering-adapters',
    async run(t) {
      const registering = adaptersOf(t).register(t, replying(), 'scripted');
      await refused(
        registering.then(() => t.host.unregisterAdapter({ name: 'scripted' })),
        'name_taken',
      );
    },
  },
  {
    name: 'adapters/must-answer',
    rule: 'registering-adapters',
    async run(t) {
      const request = { name: unique(), url: await adaptersOf(t).url(), token: unique() };
      t.cleanUp(({ host }) => host.unregisterAdapter({ name: request.name }));
      await refused(t.host.registerAdapter(request), 'adapter_unavailable');
    },
  },
  {
    name: 'tenants/adapters',
    rule: 'tenants',
    async run(t) {
      const other = t.otherTenant();
      const { model } = await fakeAdapter(t, replying());
      await refused(other.createSession({ model }), 'unknown_model');
    },
  },
  {
    name: 'model/request',
    rule: 'model-requests',
    async run(t) {
      const { model, sends } = await fakeAdapter(t, replying(callAct, answer('Finished.')));
      const settings = { model, systemPrompt: 'Be brief.', thinking: Thinking.HIGH, tools: [{ name: 'act' }] };
      const run = await (await t.run(settings, { prompt: 'Go.' })).endsWith('done END_TURN');
      const [first, second] = [present('the first Send', sends[0]), present('the second Send', sends[1])];
      like('the prompt', second.prompt, { systemPrompt: 'Be brief.', thinking: Thinking.HIGH });
      equal(
        'its tools',
        second.prompt.tools.map(({ name }) => name),
        ['act'],
      );
      equal(
        'its roles',
        second.prompt.messages.map(({ role }) => Role[role]),
        ['USER', 'ASSISTANT', 'TOOL'],
      );
      like('the grant', first.grant, { sessionId: run.ids.sessionId });
      const { prompt } = first.request;
      equal(
        "the start of the second step's bytes",
        sha256(second.request.prompt.subarray(0, prompt.length)),
        sha256(prompt),
      );
      equal(
        'the attempts recorded',
        (await t.attempts(run)).map((attempt) => [attempt.requestId, attempt.sha256, attempt.bytes]),
        sends.map(({ request }) => [request.requestId, sha256(request.prompt), request.prompt.length]),
      );
    },
  },
  {
    name: 'model/request-is-recorded-before-it-leaves',
    rule: 'model-requests',
    async run(t) {
      const { stream, send } = await held(t);
      await send.context.fence({});
      equal(
        'the attempts recorded',
        (await t.attempts(stream)).map(({ requestId }) => requestId),
        [send.requestId],
      );
    },
  },
  {
    name: 'model/opaque-blocks-return-until-a-re-pin',
    rule: 'opaque-blocks',
    async run(t) {
      const data = Buffer.from(unique());
      const behaviour: Behaviour = {
        async *send({ context }) {
          await context.fence({});
          const { ref } = await context.put({ data });
          yield { kind: { case: 'part', value: { kind: { case: 'reasoning', value: 'Hm.' }, opaque: ref } } };
          yield* answer('Yes.');
        },
      };
      const { model, sends } = await fakeAdapter(t, behaviour);
      const { sessionId } = (await t.run({ model })).ids;
      await t.run({ model }, { sessionId });
      await t.run({ model, systemPrompt: 'Changed.' }, { sessionId });
      const blocks = sends.map(({ prompt }) =>
        prompt.messages.flatMap(({ parts }) => parts.flatMap(({ opaque }) => opaque ?? [])),
      );
      equal('the blocks in each request', blocks, [[], [refOf(data, 'application/octet-stream')], []]);
    },
  },
  {
    name: 'fence/fails-after-an-abort',
    rule: 'host-fence',
    async run(t) {
      const { adapter, stream, send, finish } = await held(t);
      await t.abort(stream);
      await refused(send.context.fence({}), 'stale_epoch');
      finish([rejected({ reason: RejectionReason.STALE_EPOCH })]);
      await stream.endsWith('done ABORTED');
      equal('sends', adapter.sends.length, 1);
      like('the attempt', (await t.attempts(stream))[0], { billed: false });
    },
  },
  {
    name: 'fence/unfenced-content-is-dropped',
    rule: 'host-fence',
    async run(t) {
      const { adapter, stream, finish } = await held(t);
      finish(answer('Smuggled.'));
      await stream.endsWith('error transport_fence_unsupported');
      equal('deltas', stream.all('textDelta'), []);
      equal('sends', adapter.sends.length, 1);
    },
  },
  {
    name: 'fence/any-node-answers',
    rule: 'host-fence',
    async run(t) {
      t.nodes();
      const { stream, send, finish } = await held(t);
      for (const url of t.deployment.nodes)
        await createClient(ModelContextService, t.as(send.grant.token, url).transport).fence({});
      finish(answer('Fenced.'));
      await stream.endsWith('done END_TURN');
    },
  },
  {
    name: 'abort/cancels-the-request',
    rule: 'abort',
    async run(t) {
      const { adapter, stream, send } = await held(t);
      await send.context.fence({});
      await t.abort(stream);
      await t.trial.until('a Cancel for the request', () => adapter.cancelled.includes(send.requestId));
      equal('the attempts', (await t.attempts(await stream.endsWith('done ABORTED'))).map(summaryOf), ['ABORTED']);
    },
  },
  {
    name: 'grant/ends-with-its-call',
    rule: 'grants',
    async run(t) {
      const { model, sends } = await fakeAdapter(t, replying(answer('Done.')));
      await t.run({ model });
      const { context } = present('the Send', sends[0]);
      await refused(context.fence({}), 'stale_epoch');
      await refused(context.put({ data: uniquePng() }), 'stale_epoch');
    },
  },
  {
    name: 'grant/covers-only-its-session',
    rule: 'grants',
    async run(t) {
      const data = uniquePng();
      const [own, foreign] = [await t.put(data, 'image/png'), await t.put(uniquePng(), 'image/png')];
      await t.run({}, { parts: [refPart(foreign)] });
      const { context, grant } = (await held(t, [own])).send;
      const pieces = await collect(context.read({ ref: own }));
      equal('the attachment', Buffer.concat(pieces.map((piece) => piece.data)), Buffer.from(data));
      await refused(collect(context.read({ ref: foreign })), 'artifact_not_found');
      await refused(t.as(grant.token).getSession(grant.sessionId), 'unauthenticated');
    },
  },
  {
    name: 'model/prompt-too-long-compacts',
    rule: 'compaction',
    async run(t) {
      const [summary, old] = [unique(), `${unique()} ${'and so on '.repeat(400)}`];
      const { model, sends } = await fakeAdapter(t, {
        async *send({ context, prompt, index }) {
          await context.fence({});
          yield* index === 2
            ? [rejected({ reason: RejectionReason.PROMPT_TOO_LONG })]
            : answer(prompt.summary ? summary : 'Yes.');
        },
      });
      const { sessionId } = (await t.run({ model }, { prompt: old })).ids;
      await t.run({ model }, { sessionId, prompt: old });
      await (await t.run({ model }, { sessionId })).endsWith('done END_TURN');
      contains(
        'the retried request',
        textOf(sends.at(-1)?.prompt.messages.flatMap(({ parts }) => parts) ?? []),
        summary,
      );
      const history = await t.messages(sessionId);
      equal('the first message', textOf(history[0]?.parts ?? []), old);
      ok(
        'the history',
        history.some(({ role, replaces }) => role === Role.NOTE && replaces),
        'a note with a range',
        history,
      );
    },
  },
  {
    name: 'next-turn/after-refused-content',
    rule: 'next-turn',
    async run(t) {
      const prompt = unique();
      const { model } = await fakeAdapter(t, {
        async *send({ context, request }) {
          await context.fence({});
          const poisoned = Buffer.from(request.prompt).includes(prompt);
          yield* poisoned
            ? [rejected({ reason: RejectionReason.PROVIDER_ERROR, contentRefused: true })]
            : answer('Fine.');
        },
      });
      const { sessionId } = (await (await t.run({ model }, { prompt })).endsWith('error provider_error')).ids;
      await (await t.run({ model }, { sessionId })).endsWith('done END_TURN');
    },
  },
];
