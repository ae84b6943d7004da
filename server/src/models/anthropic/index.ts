import { create } from '@bufbuild/protobuf';
import { ModelInfoSchema } from '#proto';
import { ACCEPTS } from '../kit/content.js';
import { fencedSend } from '../kit/fenced-send.js';
import { checkOperatorParams, paramsProblem, publicParams } from '../kit/params.js';
import { bodyRenderer } from '../kit/request-body.js';
import { checkKey, destinationOf, endpoint, type ProviderOptions, sdkOptions } from '../kit/sdk.js';
import type { Model } from '../model.js';
import { generationOf } from './generations.js';
import { head, paramRules } from './head.js';
import { AnthropicHistory } from './history.js';
import { reader } from './reader.js';

export type AnthropicOptions = ProviderOptions;

/**
 * A Claude model, over the Messages API. The key and base URL default to `ANTHROPIC_API_KEY` and
 * `ANTHROPIC_BASE_URL`. That key never goes to a different `baseUrl`, which needs `apiKey`.
 * Throws `ConfigError` for a missing key, a bad URL or reserved `params`.
 */
export function anthropic(options: AnthropicOptions): Model {
  const { model, dispatcher } = options;
  const { baseURL, apiKey: given, headers } = destinationOf(options, 'ANTHROPIC', 'https://api.anthropic.com');
  const apiKey = checkKey(given, 'ANTHROPIC_API_KEY');
  const params = checkOperatorParams(options.params ?? {}, paramRules);
  const secrets = Object.values(options.headers ?? {});
  const post = endpoint('/v1/messages', async () => {
    const { BaseAnthropic } = await import('@anthropic-ai/sdk/client');
    // The key is always a string: without one, the SDK looks for credentials on disk and exchanges tokens.
    return new BaseAnthropic({ ...sdkOptions, apiKey, baseURL, defaultHeaders: headers(apiKey), openTelemetry: false });
  });
  const render = bodyRenderer({ head: (prompt) => head(model, params, prompt), history: () => new AnthropicHistory() });
  const { contextTokens, maxOutputTokens, defaultMaxTokens } = generationOf(model);

  return {
    info: create(ModelInfoSchema, {
      name: model,
      adapter: 'anthropic',
      paramsJson: publicParams(params),
      maxInputTokens: options.maxInputTokens ?? Math.max(0, contextTokens - defaultMaxTokens),
      maxOutputTokens,
      accepts: [...ACCEPTS],
      hostedTools: [...paramRules.hostedTools],
      structuredOutput: true,
    }),
    paramsProblem: (json) => paramsProblem(json, paramRules),
    send: (request, context, { signal } = {}) =>
      fencedSend(context, { signal, secrets, dispatcher }, async (reply, transport) => {
        const body = await render(request.prompt, context);
        await post(body, transport.events(reader(reply)));
      }),
  };
}
