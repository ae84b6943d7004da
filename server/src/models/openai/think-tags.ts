const OPEN = '<think>';
const CLOSE = '</think>';

/**
 * Splits off the `<think>` block with which some models open their text when the server has no
 * reasoning parser. Only what could still turn out to be a tag is held back.
 */
export class ThinkTags {
  readonly #text: (delta: string) => void;
  readonly #thinking: (delta: string) => void;
  #state: 'start' | 'inside' | 'gap' | 'text' = 'start';
  #held = '';

  constructor(text: (delta: string) => void, thinking: (delta: string) => void) {
    this.#text = text;
    this.#thinking = thinking;
  }

  write(delta: string): void {
    let rest = this.#held + delta;
    this.#held = '';
    if (this.#state === 'start') {
      if (rest.startsWith(OPEN)) [this.#state, rest] = ['inside', rest.slice(OPEN.length)];
      else if (OPEN.startsWith(rest)) [this.#held, rest] = [rest, ''];
      else this.#state = 'text';
    }
    if (this.#state === 'inside') {
      const end = rest.indexOf(CLOSE);
      const tag = rest.lastIndexOf('<');
      const safe = end >= 0 ? end : tag >= 0 && CLOSE.startsWith(rest.slice(tag)) ? tag : rest.length;
      this.#thinking(rest.slice(0, safe));
      if (end >= 0) [this.#state, rest] = ['gap', rest.slice(end + CLOSE.length)];
      else this.#held = rest.slice(safe);
    }
    if (this.#state === 'gap') {
      rest = rest.trimStart();
      if (rest) this.#state = 'text';
    }
    if (this.#state === 'text') this.#text(rest);
  }

  end(): void {
    (this.#state === 'inside' ? this.#thinking : this.#text)(this.#held);
    this.#held = '';
  }
}
