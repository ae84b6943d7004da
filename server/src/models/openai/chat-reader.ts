import type { CompletionUsage } from 'openai/resources/completions';
import { FinishReason } from '#proto';
import { isObject, type JsonObject, tryParse } from '../../json.js';
import { parts } from '../kit/chunks.js';
import { parseExact, printExact } from '../kit/exact-json.js';
import { extraJson } from '../kit/json.js';
import { classify } from '../kit/rejections.js';
import type { Reply } from '../kit/reply.js';
import { countsOf } from './dialect.js';
import { ThinkTags } from './think-tags.js';

/** The SDK's types, widened to what compatible servers send. */
interface Chunk {
  readonly object?: string;
  readonly error?: unknown;
  readonly usage?: CompletionUsage | null;
  readonly choices?: readonly { delta?: Delta; finish_reason?: string | null; error?: unknown }[];
}

interface Delta {
  readonly content?: string | null;
  readonly refusal?: string | null;
  readonly reasoning?: string | null;
  readonly reasoning_content?: string | null;
  readonly reasoning_details?: readonly Detail[] | null;
  readonly tool_calls?: readonly CallDelta[] | null;
}

interface CallDelta {
  readonly index?: number;
  readonly id?: string | null;
  readonly function?: { name?: string | null; arguments?: string | JsonObject | null };
  /** Gemini's thought signature. */
  readonly extra_content?: unknown;
}

/** OpenRouter's reasoning blocks. */
interface Detail {
  type: string;
  index?: number;
  text?: string;
  summary?: string;
}

interface Call {
  readonly index: number | undefined;
  id: string;
  name: string;
  json: string;
  extra?: unknown;
}

/** Calls run after `stop` too, which some servers report instead of `tool_calls`. Old Ollama reports "". */
const FINISHES: readonly (readonly [RegExp, FinishReason])[] = [
  [/^(stop|tool_calls|function_call|eos|eos_token|end_turn|stop_sequence|)$/i, FinishReason.COMPLETE],
  [/^(length|model_length|max_tokens)$/i, FinishReason.TRUNCATED],
  [/^content_filter/i, FinishReason.REFUSED],
];

/** Reads a Chat Completions stream. */
export class ChatReader {
  readonly #reply: Reply;
  readonly #calls: Call[] = [];
  readonly #details: Detail[] = [];
  readonly #tags = new ThinkTags(
    (delta) => this.#say(delta),
    (delta) => this.#think(delta),
  );
  #text = '';
  #thinking = '';
  /** Servers that name it this way, such as DeepSeek's, want it back. */
  #reasoningContent = '';
  #refused = false;
  #finish: string | undefined;

  constructor(reply: Reply) {
    this.#reply = reply;
  }

  readonly read = (data: string): void => {
    if (data === '[DONE]') this.#complete();
    // Some servers send a call's arguments as an object.
    else this.#take(data.includes('"arguments"') ? parseExact(data) : JSON.parse(data));
  };

  /** Not every server sends `[DONE]`. An empty finish reason proves nothing here, since some put one on each chunk. */
  end(): void {
    if (this.#finish) this.#complete();
  }

  #take(chunk: Chunk): void {
    const { usage } = chunk;
    const choice = chunk.choices?.[0];
    if (usage) this.#reply.usage(countsOf(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details));
    if (choice?.error) this.#reply.reject(classify(choice));
    else if (chunk.error || chunk.object === 'error' || Array.isArray(chunk)) this.#reply.reject(classify(chunk));
    else if (choice?.delta) this.#apply(choice.delta);
    this.#finish ||= choice?.finish_reason ?? this.#finish;
  }

  #complete(): void {
    this.#tags.end();
    const finish = this.#finish ?? 'none';
    const reason = FINISHES.find(([pattern]) => pattern.test(finish))?.[1];
    if (!reason) {
      this.#reply.fail(`The provider did not finish its reply (finish reason: ${finish})`);
      return;
    }
    const opaque = extraJson({
      reasoning_details: this.#details.length > 0 ? this.#details : undefined,
      reasoning_content: this.#reasoningContent || undefined,
    });
    if (this.#thinking || opaque) this.#reply.part(parts.reasoning(this.#thinking), opaque);
    if (this.#text) this.#reply.part(parts.text(this.#text));
    for (const { name, json, id, extra } of this.#calls) {
      this.#reply.part(parts.toolCall(name, json, id), extraJson({ extra_content: extra }));
    }
    this.#reply.done(this.#refused ? FinishReason.REFUSED : reason);
  }

  #apply(delta: Delta): void {
    this.#think(delta.reasoning_content || delta.reasoning || '');
    this.#reasoningContent += delta.reasoning_content ?? '';
    if (delta.content) this.#tags.write(delta.content);
    if (delta.refusal) {
      this.#refused = true;
      this.#say(delta.refusal);
    }
    for (const detail of delta.reasoning_details ?? []) this.#addDetail(detail);
    for (const call of delta.tool_calls ?? []) this.#addToCall(call);
  }

  #say(delta: string): void {
    this.#text += delta;
    this.#reply.text(delta);
  }

  #think(delta: string): void {
    this.#thinking += delta;
    this.#reply.thinking(delta);
  }

  /** Text and summaries come in pieces; an encrypted block comes whole. */
  #addDetail(detail: Detail): void {
    const last = this.#details.at(-1);
    const field = detail.type === 'reasoning.summary' ? 'summary' : 'text';
    if (detail.type === 'reasoning.encrypted' || last?.type !== detail.type || last.index !== detail.index) {
      this.#details.push(detail);
    } else {
      const news = Object.fromEntries(Object.entries(detail).filter(([, value]) => value));
      Object.assign(last, news, { [field]: (last[field] ?? '') + (detail[field] ?? '') });
    }
  }

  #addToCall(delta: CallDelta): void {
    const call = this.#callOf(delta);
    const json = delta.function?.arguments ?? '';
    call.id ||= delta.id ?? '';
    call.name ||= delta.function?.name ?? '';
    call.json += isObject(json) ? printExact(json) : json;
    call.extra ??= delta.extra_content;
    this.#reply.alive();
  }

  /** Servers leave out the index, repeat index 0, or leave out ids, so each clue is used where it is given. */
  #callOf({ id, index, function: given }: CallDelta): Call {
    const known = this.#calls.findLast(
      (call) => (!id || !call.id || call.id === id) && (index === undefined || call.index === index),
    );
    // Another name starts another call, and so does the same name with more arguments for a finished one.
    const renamed = known?.name && given?.name && given.name !== known.name;
    if (known && !renamed && !(given?.name && given.arguments && isObject(tryParse(known.json)))) return known;
    const call: Call = { index, id: '', name: '', json: '' };
    this.#calls.push(call);
    return call;
  }
}
