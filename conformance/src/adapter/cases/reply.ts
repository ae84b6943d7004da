import { FinishReason, RejectionReason, Role } from '#proto';
import { skip } from '../../runner/case.js';
import { contains, equal, like, ok } from '../../runner/expect.js';
import { gate } from '../../runner/trial.js';
import {
  AWKWARD_TEXT,
  FRAGILE_JSON,
  refOf,
  refPart,
  textOf,
  textPart,
  tokensOf,
  toolCallsOf,
  unique,
  uniquePng,
} from '../../wire/content.js';
import type { AdapterCase } from '../rig.js';
import { DEFAULT_TEXT } from '../upstream.js';

const LIVE_WITHIN_MS = 5000;

const tools = [{ name: 'find_order', description: 'Finds an order', inputSchemaJson: '{"type":"object"}' }];

export const replyCases: AdapterCase[] = [
  {
    name: 'reply/text',
    rule: 'reply-shape',
    async run(t) {
      const sending = t.send();
      equal('the finish reason', FinishReason[(await sending.completion()).finishReason], 'COMPLETE');
      equal('the text parts', textOf(sending.parts), DEFAULT_TEXT.join(''));
    },
  },
  {
    name: 'reply/empty',
    rule: 'reply-shape',
    async run(t) {
      const sending = t.send({ reply: { text: [] } });
      await sending.completion();
      equal('the text parts', textOf(sending.parts), '');
    },
  },
  {
    name: 'reply/split-characters',
    rule: 'reply-shape',
    async run(t) {
      const sending = t.send({ reply: { text: ['👋 ', AWKWARD_TEXT], splitCharacters: true } });
      await sending.completion();
      equal('the text parts', textOf(sending.parts), `👋 ${AWKWARD_TEXT}`);
    },
  },
  {
    name: 'reply/deltas-are-live',
    rule: 'reply-shape',
    async run(t) {
      const rest = gate();
      const sending = t.send({ reply: { midway: rest.opened } });
      await sending.arrival();
      const live = await t.trial.within(LIVE_WITHIN_MS, () => sending.deltas('textDelta') !== '');
      rest.open();
      await sending.completion();
      if (sending.deltas('textDelta') === '') skip('The adapter sends no deltas.');
      ok('the first delta', live, 'while the provider was still writing', 'only after it had finished');
    },
  },
  {
    name: 'reply/tool-calls',
    rule: 'reply-tool-calls',
    async run(t) {
      const toolCalls = [
        { id: 'call_one', name: 'find_order', inputJson: '{"order":1}' },
        { id: 'call_two', name: 'find_order', inputJson: '{"order":2}' },
      ];
      const sending = t.send({ prompt: { tools }, reply: { toolCalls } });
      equal('the finish reason', FinishReason[(await sending.completion()).finishReason], 'COMPLETE');
      equal(
        'the tool calls',
        toolCallsOf(sending.parts).map(({ id, providerId, tool, inputJson }) => [id, providerId, tool, inputJson]),
        toolCalls.map(({ id, name, inputJson }) => ['', id, name, inputJson]),
      );
      equal('the first part', sending.parts[0]?.kind.case, 'text');
    },
  },
  {
    name: 'reply/tool-input-is-verbatim',
    rule: 'reply-tool-calls',
    async run(t) {
      const toolCalls = [{ id: 'call_one', name: 'find_order', inputJson: FRAGILE_JSON }];
      const sending = t.send({ prompt: { tools }, reply: { text: [], toolCalls } });
      await sending.completion();
      like('the tool call', toolCallsOf(sending.parts)[0], { inputJson: FRAGILE_JSON });
    },
  },
  {
    name: 'reply/usage-excludes-cached-tokens',
    rule: 'reply-usage',
    async run(t) {
      const usage = { input: 30, output: 9, cacheRead: 70 };
      like('the usage', tokensOf((await t.send({ reply: { usage } }).completion()).usage), usage);
    },
  },
  ...(['truncated', 'refused', 'paused'] as const).map(
    (finish): AdapterCase => ({
      name: `reply/finish/${finish}`,
      rule: 'reply-finish',
      async run(t) {
        if (finish === 'paused' && !t.bench.dialect?.pauses) skip(`The ${t.bench.dialect?.name} dialect never pauses.`);
        const { finishReason } = await t.send({ reply: { finish } }).completion();
        equal('the finish reason', FinishReason[finishReason], finish.toUpperCase());
      },
    }),
  ),
  {
    name: 'prompt/is-sent-whole',
    rule: 'prompt-forwarded',
    async run(t) {
      const [system, question, note, input, output, failure] = [
        unique(),
        unique(),
        unique(),
        unique(),
        unique(),
        unique(),
      ];
      const call = (id: string) =>
        ({ kind: { case: 'toolCall', value: { id, tool: 'find_order', inputJson: `{"order":"${input}"}` } } }) as const;
      const result = (
        callId: string,
        outcome: { case: 'outputJson'; value: string } | { case: 'error'; value: object },
      ) => ({
        role: Role.TOOL,
        parts: [{ kind: { case: 'toolResult' as const, value: { callId, tool: 'find_order', outcome } } }],
      });
      const sending = t.send({
        prompt: { systemPrompt: system, tools },
        history: [
          { role: Role.NOTE, parts: [textPart(note)] },
          { role: Role.USER, parts: [textPart(question)] },
          { role: Role.ASSISTANT, parts: [call('call_found'), call('call_failed')] },
          result('call_found', { case: 'outputJson', value: `"${output}"` }),
          result('call_failed', { case: 'error', value: { code: 'tool_failed', message: failure } }),
        ],
      });
      await sending.completion();
      const { body } = await sending.arrival();
      const pieces = { system, question, note, input, output, failure, tool: 'Finds an order', id: 'call_found' };
      for (const [what, piece] of Object.entries(pieces)) contains(`the request, for the ${what}`, body, piece);
    },
  },
  {
    name: 'prompt/over-4-mib',
    rule: 'prompt-forwarded',
    async run(t) {
      const text = 'many words '.repeat(500_000);
      const sending = t.send({ parts: [textPart(text)] });
      await sending.completion();
      const { length } = (await sending.arrival()).body;
      ok("the request's length", length > text.length, `over ${text.length}`, length);
    },
  },
  {
    name: 'attachment/is-read-and-sent',
    rule: 'prompt-attachments',
    async run(t) {
      t.needsPng();
      const png = uniquePng();
      const sending = t.send({ parts: [refPart(t.store(png, 'image/png'))] });
      await sending.completion();
      // Some JSON writers escape these two characters of base64.
      const body = (await sending.arrival()).body.replaceAll('\\/', '/').replace(/\\u002b/gi, '+');
      contains('the request', body, Buffer.from(png).toString('base64'));
    },
  },
  {
    name: 'attachment/missing-bytes',
    rule: 'prompt-attachments',
    async run(t) {
      const parts = [refPart(refOf(uniquePng(), 'image/png'))];
      await t.send({ parts }).rejection([RejectionReason.CONTENT_UNSUPPORTED], 0);
    },
  },
  {
    name: 'attachment/unaccepted-type',
    rule: 'prompt-attachments',
    async run(t) {
      const parts = [refPart(t.store(uniquePng(), 'application/x-conformance'))];
      await t.send({ parts }).rejection([RejectionReason.CONTENT_UNSUPPORTED], 0);
    },
  },
];
