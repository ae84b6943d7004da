import type { Response, ResponseOutputItem, ResponseStreamEvent } from 'openai/resources/responses/responses';
import { FinishReason } from '#proto';
import { parts } from '../kit/chunks.js';
import { extraJson } from '../kit/json.js';
import { classify } from '../kit/rejections.js';
import type { Reply } from '../kit/reply.js';
import type { EventReader } from '../kit/transport.js';
import { countsOf } from './dialect.js';

/** Reads a Responses stream. Items arrive one after another, and each is whole only in its `done` event. */
export function responsesReader(reply: Reply): EventReader {
  /** What the open item has streamed. */
  let text = '';
  let thinking = '';
  let reasoned = false;
  let finishedAny = false;
  let finish = FinishReason.COMPLETE;

  function think(delta: string): void {
    thinking += delta;
    reply.thinking(delta);
  }

  function finishItem(item: ResponseOutputItem): void {
    finishedAny = true;
    // An id matters only in tying an item to its reasoning.
    const id = reasoned ? item.id : undefined;
    if (item.type === 'message') {
      if (item.content.some(({ type }) => type === 'refusal')) finish = FinishReason.REFUSED;
      const whole = item.content.map((part) => (part.type === 'refusal' ? part.refusal : part.text)).join('');
      if (whole || text)
        reply.part(parts.text(whole.startsWith(text) ? whole : text), extraJson({ id, phase: item.phase }));
      text = '';
    } else if (item.type === 'function_call') {
      if (item.status === 'incomplete') finish = FinishReason.TRUNCATED;
      const { namespace, caller } = item;
      const extra = { id, namespace, caller: caller?.type === 'direct' ? undefined : caller };
      reply.part(parts.toolCall(item.name, item.arguments, item.call_id), extraJson(extra));
    } else if (item.type === 'reasoning') {
      // With neither content it is only a reference, to a response that was not stored.
      const replayable = Boolean(item.encrypted_content || item.content?.length);
      reasoned ||= replayable;
      const readable = thinking || item.summary.map((part) => part.text).join('\n\n');
      reply.part(parts.reasoning(readable), replayable ? JSON.stringify(item) : undefined);
      thinking = '';
    } else reply.part(parts.hosted(item.type), JSON.stringify(item));
  }

  function count({ usage }: Response): void {
    if (usage) reply.usage(countsOf(usage.input_tokens, usage.output_tokens, usage.input_tokens_details));
  }

  function end(response: Response, reason?: FinishReason): void {
    // Some compatible servers give whole items only here.
    if (!finishedAny) for (const item of response.output ?? []) finishItem(item);
    if (thinking) reply.part(parts.reasoning(thinking));
    if (text) reply.part(parts.text(text));
    count(response);
    reply.done(reason ?? finish);
  }

  return (data) => {
    const event: ResponseStreamEvent = JSON.parse(data);
    switch (event.type) {
      case 'response.output_text.delta':
      case 'response.refusal.delta':
        text += event.delta;
        return reply.text(event.delta);
      case 'response.reasoning_summary_text.delta':
      case 'response.reasoning_text.delta':
        return think(event.delta);
      case 'response.reasoning_summary_part.added':
        return think(thinking && '\n\n');
      case 'response.output_item.done':
        return finishItem(event.item);
      case 'response.completed':
        return end(event.response);
      case 'response.incomplete': {
        const filtered = event.response.incomplete_details?.reason === 'content_filter';
        return end(event.response, filtered ? FinishReason.REFUSED : FinishReason.TRUNCATED);
      }
      case 'response.failed':
        count(event.response);
        return reply.reject(classify(event.response.error));
      default:
        if (event.type === 'error' || 'error' in event) reply.reject(classify(event));
        else if (event.type.endsWith('.delta')) reply.alive();
    }
  };
}
