/** Shows JSON without parsing it, so that big numbers, key order and repeated keys stay as the model wrote them. */
import { escapeUnits } from '../../../client-ts/src/escape.js';

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Characters that take no space, or that reorder the text around them. */
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const MAX_INDENT = 16;

const reveal = (text: string): string => text.replace(UNSEEN, escapeUnits);

export function exactJson(json: string): string {
  if (parsed(json) === undefined) return json.split('\n').map(reveal).join('\n');
  let depth = 0;
  const newLine = (): string => `\n${'  '.repeat(Math.min(depth, MAX_INDENT))}`;
  const pieces = json.match(TOKEN)?.map((token) => {
    if (token === ':') return ': ';
    if (token === ',') return `,${newLine()}`;
    if (token === '{' || token === '[') {
      depth++;
      return token + newLine();
    }
    if (token === '}' || token === ']') {
      depth--;
      return newLine() + token;
    }
    return token.startsWith('"') ? reveal(token) : token.replace(/\s/g, '');
  });
  return pieces?.join('') ?? '';
}

/** A tool's output as a model sees it: a JSON string is its bare text. */
export function outputText(json: string): string {
  const value = parsed(json);
  return typeof value === 'string' ? value : exactJson(json);
}

function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
