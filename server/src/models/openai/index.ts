import { create } from '@bufbuild/protobuf';
import { ConfigError } from '#client';
import { ModelInfoSchema } from '#proto';
import { ACCEPTS } from '../kit/content.js';
import { fencedSend } from '../kit/fenced-send.js';
import { checkOperatorParams, mergeParams, paramsProblem, publicParams } from '../kit/params.js';
import { bodyRenderer } from '../kit/request-body.js';
import { checkKey, destinationOf, endpoint, type ProviderOptions, sameOrigin, sdkOptions } from '../kit/sdk.js';
import type { Model } from '../model.js';
import { chat } from './chat.js';
import { isOpenAiModel, limitsOf } from './generations.js';
import { responses } from './responses.js';

export interface OpenAiOptions extends ProviderOptions {
  /** Defaults to `responses` for OpenAI's own models and address, and to `chat` for the rest. */
  readonly api?: 'responses' | 'chat';
  /** The attachment types that the model takes. Defaults to images, PDFs and plain text. */
  readonly accepts?: readonly string[];
}

const OPENAI_URL = 'https://api.openai.com/v1';

/**
 * A model of OpenAI's, or of a compatible server. The key and base URL default to
 * `OPENAI_API_KEY` and `OPENAI_BASE_URL`. That key never goes to a different `baseUrl`, which gets
 * `apiKey` or no key at all; only OpenAI's own address needs one. Throws `ConfigError` for a
 * missing key, a bad URL or reserved `params`.
 */
export function openai(options: OpenAiOptions): Model {
  const { model, dispatcher, accepts = ACCEPTS } = options;
  const { baseURL, apiKey, headers } = destinationOf(options, 'OPENAI', OPENAI_URL);
  const official = sameOrigin(OPENAI_URL, baseURL);
  const key = apiKey?.trim() || official ? checkKey(apiKey, 'OPENAI_API_KEY') : undefined;
  const api = options.api ?? (official || isOpenAiModel(model) ? 'responses' : 'chat');
  if (api !== 'responses' && api !== 'chat') throw new ConfigError('invalid_api', 'api must be "responses" or "chat"');
  const dialect = api === 'chat' ? chat : responses;
  const params = checkOperatorParams(options.params ?? {}, dialect.paramRules);
  const secrets = Object.values(options.headers ?? {});
  const post = endpoint(dialect.path, async () => {
    const { OpenAI } = await import('openai/client');
    return new OpenAI({
      ...sdkOptions,
      // The SDK insists on a key even when its header is removed.
      apiKey: key ?? 'none',
      adminAPIKey: null,
      baseURL,
      defaultHeaders: headers(key),
      // The environment's organization and project belong with the environment's key.
      ...((!key || key !== process.env.OPENAI_API_KEY?.trim()) && { organization: null, project: null }),
    });
  });
  const render = bodyRenderer({
    head: (prompt) => dialect.head(model, mergeParams(params, prompt.paramsJson, dialect.paramRules), prompt),
    history: () => dialect.history(accepts),
  });
  const limits = limitsOf(model);

  return {
    info: create(ModelInfoSchema, {
      name: model,
      // The two APIs cannot read each other's opaque blocks.
      adapter: api === 'chat' ? 'openai-chat' : 'openai',
      paramsJson: publicParams(params),
      maxInputTokens: options.maxInputTokens ?? limits.maxInputTokens,
      maxOutputTokens: limits.maxOutputTokens,
      accepts: [...accepts],
      hostedTools: [...dialect.paramRules.hostedTools],
      structuredOutput: true,
    }),
    paramsProblem: (json) => paramsProblem(json, dialect.paramRules),
    send: (request, context, { signal } = {}) =>
      fencedSend(context, { signal, secrets, dispatcher }, async (reply, transport) => {
        const body = await render(request.prompt, context);
        const reader = dialect.reader(reply);
        await post(body, transport.events(reader.read));
        reader.end?.();
      }),
  };
}
