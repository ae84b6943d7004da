/** Everything that a model or a user wrote passes through here before it is printed. */

const escaped = (character: string): string =>
  character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** Prose keeps its line breaks and tabs. Other control characters are spelt out, so no escape sequence survives. */
export const prose = (text: string): string =>
  text.replaceAll('\r', '').replace(/(?![\n\t])[\p{Cc}\u202d\u202e]/gu, escaped);

/** One line, in which nothing is invisible or changes the order of the rest. */
export const line = (text: string): string => text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, escaped);

/** Parses back to the same value, and is safe to print. */
export const json = (value: unknown): string => line(JSON.stringify(value) ?? 'null');
