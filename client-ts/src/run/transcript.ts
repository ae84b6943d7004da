import type { Prompt } from '../attachments.js';
import type { AgentEvent } from '../events.js';
import { type Message, message, type Part } from '../messages.js';

/** Folds a run's events into its text and messages. */
export class Transcript {
  /** Of the latest step. */
  text = '';
  readonly #messages: Message[] = [];
  /** Whether events tell the whole turn. They carry neither the prompt, nor the refs of its attachments, nor notes. */
  #whole: boolean;
  #step = 0;
  #thinking = '';
  #calls: Part[] = [];
  #outcomes: Message[] = [];

  constructor(prompt: Prompt | undefined) {
    this.#whole = typeof prompt === 'string';
    if (typeof prompt === 'string') this.#messages.push(message('user', [{ type: 'text', text: prompt }]));
  }

  /** Unset when only the server can tell. */
  get messages(): Message[] | undefined {
    return this.#whole && this.#step > 0 ? this.#messages : undefined;
  }

  add(event: AgentEvent): void {
    switch (event.type) {
      case 'text_delta':
        this.text += event.delta;
        break;
      case 'thinking':
        this.#thinking += event.delta;
        break;
      case 'step_start':
        // A run that goes on after a reply without calls was told something, such as to repair its output.
        if (this.#step > 0 && event.step > this.#step && this.#calls.length === 0) this.#whole = false;
        this.#step = event.step;
        this.text = this.#thinking = '';
        this.#calls = [];
        this.#outcomes = [];
        break;
      case 'tool_call':
        this.#calls.push(event);
        break;
      case 'tool_result':
      case 'tool_error':
        this.#outcomes.push(message('tool', [event]));
        break;
      case 'step_end':
        this.#closeStep();
    }
  }

  #closeStep(): void {
    const parts: Part[] = [];
    if (this.#thinking) parts.push({ type: 'thinking', text: this.#thinking });
    if (this.text) parts.push({ type: 'text', text: this.text });
    parts.push(...this.#calls);
    if (parts.length > 0) this.#messages.push(message('assistant', parts), ...this.#outcomes);
  }
}
