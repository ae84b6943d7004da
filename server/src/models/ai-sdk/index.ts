import type { LanguageModelV3, LanguageModelV3CallOptions, SharedV3ProviderOptions } from '@ai-sdk/provider';
import { create } from '@bufbuild/protobuf';
import type { Dispatcher } from 'undici';
import { ConfigError } from '#client';
import { ModelInfoSchema, type Prompt, RejectionReason } from '#proto';
import { isObject, type JsonObject } from '../../json.js';
import { ACCEPTS, schemaOf } from '../kit/content.js';
import { parseExact } from '../kit/exact-json.js';
import { fencedSend } from '../kit/fenced-send.js';
import {
  checkOperatorParams,
  mergeParams,
  objectParam,
  type ParamRules,
  paramsProblem,
  publicParams,
} from '../kit/params.js';
import { Rejected } from '../kit/rejections.js';
import type { Fetch } from '../kit/transport.js';
import type { Model } from '../model.js';
import { MessageConverter } from './messages.js';
import { countingTokens, qualify, type Tuning } from './qualified.js';
import { reader, report } from './reader.js';

export interface AiSdkOptions {
  /**
   * Builds the model on the given `fetch`, as in `(fetch) => createOpenAI({ fetch })('gpt-6-sol')`.
   * It is called once now, and once for each send.
   */
  readonly model: (fetch: Fetch) => LanguageModelV3;
  /** AI SDK call options for every request, such as `maxOutputTokens` and `providerOptions`. */
  readonly params?: JsonObject;
  /** The attachment types that the model takes. Defaults to images, PDFs and plain text. */
  readonly accepts?: readonly string[];
  readonly maxInputTokens?: number;
  /** An undici pool or proxy agent, in place of the shared pool. It must not retry or redirect. */
  readonly dispatcher?: Dispatcher;
}

const paramRules: ParamRules = {
  reserved: ['prompt', 'tools', 'abortSignal', 'responseFormat', 'headers'],
  open: [
    'maxOutputTokens',
    'temperature',
    'topP',
    'topK',
    'stopSequences',
    'seed',
    'presencePenalty',
    'frequencyPenalty',
  ],
  hostedTools: [],
};

const UNFENCED = 'The AI SDK model sent a request without the fenced fetch; its factory must pass that fetch on';

/**
 * A model from a qualified AI SDK provider; any other throws `ConfigError`
 * `transport_fence_unsupported`. If a request is seen to go around the fenced `fetch`, its
 * output is dropped and the model sends nothing more.
 */
export function aiSdk(options: AiSdkOptions): Model {
  const { model: build, dispatcher, accepts = ACCEPTS } = options;
  if (typeof build !== 'function') {
    throw new ConfigError('transport_fence_unsupported', 'A built model cannot be fenced: pass `model: (fetch) => …`');
  }
  const sample = build(() => Promise.reject(new Error('The factory must use the fetch of the current call')));
  const tuning = qualify(sample);
  const params = checkOperatorParams(options.params ?? {}, paramRules);
  const converter = new MessageConverter(accepts);
  let unfenced = false;

  return {
    info: create(ModelInfoSchema, {
      name: sample.modelId,
      adapter: `ai-sdk/${sample.provider}`,
      paramsJson: publicParams(params),
      maxInputTokens: options.maxInputTokens,
      accepts: [...accepts],
    }),
    paramsProblem: (json) => paramsProblem(json, paramRules),
    send: ({ prompt }, context, { signal } = {}) =>
      fencedSend(context, { signal, dispatcher }, async (reply, transport) => {
        const call = callOptions(prompt, mergeParams(params, prompt.paramsJson, paramRules), sample, tuning);
        call.prompt.push(...(await converter.convert(prompt.messages, context)));
        if (unfenced) throw new Rejected(RejectionReason.TRANSPORT_FENCE_UNSUPPORTED, UNFENCED);
        const contain = (): void => {
          unfenced = true;
          reply.fail(UNFENCED);
        };
        try {
          const { stream } = await countingTokens(build(transport.fetch)).doStream({ ...call, abortSignal: signal });
          if (!transport.used) contain();
          const read = reader(reply, sample.provider);
          if (reply.ended) return await stream.cancel();
          for await (const part of stream) read(part);
        } catch (error) {
          if (transport.used) report(reply, error);
          // An error about a call, with no fenced call made, is a request that left some other way.
          else if (isObject(error) && error.name === 'AI_APICallError') contain();
          else throw error;
        }
      }),
  };
}

function callOptions(
  prompt: Prompt,
  params: JsonObject,
  model: LanguageModelV3,
  tuning: Tuning,
): LanguageModelV3CallOptions {
  const tuned = tuning(model.modelId, prompt.thinking, Number(params.maxOutputTokens) || undefined);
  const given = objectParam(params.providerOptions) as SharedV3ProviderOptions;
  const merged = Object.entries(tuned).map(([name, fields]) => [name, { ...fields, ...given[name] }]);
  const tools = prompt.tools.map((tool) => ({
    type: 'function' as const,
    name: tool.name,
    description: tool.description,
    inputSchema: parseExact<JsonObject>(schemaOf(tool)),
    // Left unset, Responses would make every optional property of a tool required.
    strict: model.provider === 'openai.responses' ? false : undefined,
  }));
  return {
    ...params,
    ...(tools.length > 0 && { tools }),
    providerOptions: { ...given, ...Object.fromEntries(merged) },
    prompt: prompt.systemPrompt ? [{ role: 'system', content: prompt.systemPrompt }] : [],
  };
}
