import { PermissionMode } from '#proto';
import { skip } from '../../runner/case.js';
import { equal, like, ok, present } from '../../runner/expect.js';
import { refOf, refPart, textOf, unique, uniquePng } from '../../wire/content.js';
import type { RunFields } from '../caller.js';
import { type ErrorCode, refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';
import { oneCall, type Settings } from '../script.js';

const badSettings: Record<string, readonly [ErrorCode, Settings]> = {
  'unknown-model': ['unknown_model', { model: 'conformance-no-such-model' }],
  'tool-name-with-a-space': ['invalid_tool_name', oneCall({ name: 'two words' })],
  'tool-name-too-long': ['invalid_tool_name', oneCall({ name: 'x'.repeat(65) })],
  'tool-name-reserved': ['invalid_tool_name', oneCall({ name: 'fenceline_mine' })],
  'duplicate-tool': ['duplicate_tool', { tools: [{ name: 'twin' }, { name: 'twin' }] }],
  'schema-that-is-not-json': ['invalid_schema', oneCall({ inputSchemaJson: '{' })],
  'schema-of-a-string': ['invalid_schema', oneCall({ inputSchemaJson: '{"type":"string"}' })],
  'output-schema': ['invalid_schema', { outputSchemaJson: '{"type":"nonsense"}' }],
  'params-that-are-no-object': ['invalid_params', { paramsJson: '[]' }],
  'asking-without-an-approver': ['approver_required', { permission: PermissionMode.ASK }],
  'zero-steps': ['invalid_request', { maxSteps: 0 }],
};

const inline = { data: new Uint8Array([1]), mediaType: 'application/x-conformance' };

const badRequests: Record<string, readonly [ErrorCode, RunFields]> = {
  'blank-prompt': ['empty_prompt', { prompt: ' \n\t' }],
  'unknown-agent': ['unknown_agent', { agent: 'conformance-no-such-agent' }],
  'unknown-session': ['session_not_found', { sessionId: unique() }],
  'unknown-artifact': ['artifact_not_found', { parts: [refPart(refOf(uniquePng(), 'image/png'))] }],
  'unaccepted-attachment': [
    'content_unsupported',
    { parts: [{ kind: { case: 'attachment', value: { source: { case: 'inline', value: inline } } } }] },
  ],
  'forged-tool-call': ['invalid_request', { parts: [{ kind: { case: 'toolCall', value: { id: 'a', tool: 'act' } } }] }],
  'request-id-too-long': ['invalid_request', { requestId: 'x'.repeat(129) }],
};

const DEPTH = 20_000;

const pastLimits: Record<string, Settings> = {
  'max-steps': { maxSteps: 4_000_000_000 },
  'json-depth': { paramsJson: `${'{"a":'.repeat(DEPTH)}1${'}'.repeat(DEPTH)}` },
};

export const refusalCases: ServerCase[] = [
  ...Object.entries(badSettings).map(
    ([name, [code, settings]]): ServerCase => ({
      name: `settings/${name}`,
      rule: 'refusals',
      async run(t) {
        await refused(t.start(settings).accepted(), code);
        await refused(t.createSession(settings), code);
        equal('sessions stored', await t.ownSessions(), []);
      },
    }),
  ),
  ...Object.entries(badRequests).map(
    ([name, [code, fields]]): ServerCase => ({
      name: `request/${name}`,
      rule: 'refusals',
      async run(t) {
        await refused(t.start({}, fields).accepted(), code);
        equal('sessions stored', await t.ownSessions(), []);
      },
    }),
  ),
  {
    name: 'settings/provider-without-a-key',
    rule: 'refusals',
    async run(t) {
      const { providers } = await t.host.listModels({});
      const keyless = ['anthropic', 'openai'].find((name) => !providers.includes(name));
      // CreateSession, unlike RunAgent, cannot reach a provider even if the server wrongly accepts.
      const model = `${keyless ?? skip('The server has a key for every provider.')}/conformance`;
      await refused(t.createSession({ model }), 'provider_key_missing');
    },
  },
  {
    name: 'request/refusal-leaves-the-session-alone',
    rule: 'refusals',
    async run(t) {
      const { id: sessionId, settings } = await t.createSession({ systemPrompt: 'Before.' });
      await refused(t.start({ systemPrompt: 'After.' }, { sessionId, prompt: '' }).accepted(), 'empty_prompt');
      like('the session', await t.getSession(sessionId), { turns: 0, settings });
    },
  },
  ...Object.entries(pastLimits).map(
    ([name, settings]): ServerCase => ({
      name: `limits/${name}`,
      rule: 'limits',
      async run(t) {
        present("the limit's name", (await refused(t.start(settings).accepted(), 'limit_exceeded')).limit);
      },
    }),
  ),
  {
    name: 'limits/large-text-comes-in-pieces',
    rule: 'frame-size',
    grpcOnly: true,
    alone: true,
    async run(t) {
      const prompt = 'é'.repeat(2_200_000);
      const run = await t.run({}, { prompt });
      const replay = await t.watch(run.ids.runId).finished();
      const stored = await t.messages(run.ids.sessionId);
      const asked = textOf(stored.filter(({ index }) => index === 1).flatMap(({ parts }) => parts));
      for (const [what, text] of Object.entries({
        'the echo': run.text,
        'the replay': replay.text,
        'the history': asked,
      })) {
        ok(what, text === prompt, `the prompt's ${prompt.length} characters`, `${text.length} characters`);
      }
    },
  },
];
