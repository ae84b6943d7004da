import { readFile } from 'node:fs/promises';
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { ConfigError } from '#client';
import { messageOf } from '../errors.js';
import { isObject } from '../json.js';
import { type KeyPath, Mistake } from './mistake.js';

export interface ConfigFile {
  /** Not checked yet. */
  readonly content: Readonly<Record<string, unknown>>;
  /** Adds the file and line to a mistake. */
  locate(mistake: Mistake): ConfigError;
}

export async function readConfigFile(path: string): Promise<ConfigFile> {
  const lineCounter = new LineCounter();
  // Pretty errors quote the line, which may hold a secret.
  const document = parseDocument(await readText(path), { lineCounter, prettyErrors: false, merge: true });
  const at = (offset: number, message: string, code = 'invalid_config'): ConfigError => {
    const { line, col } = lineCounter.linePos(offset);
    return new ConfigError(code, `${path}:${line}:${col}: ${message}`);
  };
  const [problem] = [...document.errors, ...document.warnings];
  if (problem) {
    const hint = problem.code.includes('ALIAS') ? '. Quote a value that starts with *' : '';
    throw at(problem.pos[0], problem.message + hint);
  }
  const locate = ({ path: keys, message, code }: Mistake): ConfigError =>
    at(offsetOf(document.contents, keys) ?? 0, message, code);

  let content: unknown;
  try {
    content = document.toJS() ?? {};
  } catch (error) {
    throw new ConfigError('invalid_config', `${path}: ${messageOf(error)}`);
  }
  if (!isObject(content)) {
    throw locate(new Mistake([], 'The file must be a map of settings'));
  }
  // A section whose entries are all commented out is null.
  return { content: Object.fromEntries(Object.entries(content).filter(([, value]) => value !== null)), locate };
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    throw new ConfigError('invalid_config', `The config file ${path} cannot be read (${error.code})`);
  });
  // YAML allows UTF-16, and Windows PowerShell writes it.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    const line = bytes.toString().split('\uFFFD', 1)[0]?.split('\n').length;
    throw new ConfigError('invalid_config', `${path}:${line}: The file is not valid Unicode. Save it as UTF-8`);
  }
}

/** Of the deepest key on the path that the file has. */
function offsetOf(node: unknown, [key, ...rest]: KeyPath): number | undefined {
  if (key === undefined) return undefined;
  if (isSeq(node)) {
    const item = node.get(key, true);
    return offsetOf(item, rest) ?? (isNode(item) ? item.range?.[0] : undefined);
  }
  if (!isMap(node)) return undefined;
  const pair = node.items.find((item) => isScalar(item.key) && String(item.key.value) === key);
  return offsetOf(pair?.value, rest) ?? (isNode(pair?.key) ? pair.key.range?.[0] : undefined);
}
