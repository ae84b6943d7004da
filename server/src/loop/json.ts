import { tryParse } from '../json.js';

const [QUOTE, BACKSLASH] = [0x22, 0x5c];
const [OPEN, CLOSE] = [0x7b, 0x7d];
/** Sets the one bit in which `[` and `]` differ from `{` and `}`. */
const AS_BRACE = 0x20;

/** The deepest nesting in JSON text, found without building or recursing into it. */
export function jsonDepth(json: string): number {
  // Most tool output is one string.
  if (json.charCodeAt(0) === QUOTE) return 0;
  let depth = 0;
  let deepest = 0;
  let inString = false;
  for (let i = 0; i < json.length; i++) {
    const char = json.charCodeAt(i);
    if (char === QUOTE) inString = !inString;
    else if (inString) i += Number(char === BACKSLASH);
    else if ((char | AS_BRACE) === OPEN) deepest = Math.max(deepest, ++depth);
    else if ((char | AS_BRACE) === CLOSE) depth--;
  }
  return deepest;
}

/** Says why text is not acceptable JSON, or nothing if it is. */
export function jsonProblem(json: string, maxDepth: number): string | undefined {
  if (jsonDepth(json) > maxDepth) return `it is nested more than ${maxDepth} deep`;
  return tryParse(json) === undefined ? 'it is not valid JSON' : undefined;
}
