import { type Logger, pino } from 'pino';
import { ConfigError } from '#client';
import { messageOf, quote } from '../errors.js';
import { line, prose } from '../printable.js';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const SECRET_NAME = /KEY|TOKEN|SECRET|PASSWORD/i;
const SECRET_FORM = /\b(?:fl_|sk-)[\w-]{16,}|(?<=Bearer )\S+|(?<=:\/\/[^\s:/]{0,64}:)[^\s@/]+(?=@)/g;
const MIN_SECRET_CHARS = 8;

/** JSON lines on stderr, or plain ones if that is a terminal. */
export function defaultLogger(env: NodeJS.ProcessEnv): Logger {
  const level = choice(env, 'FENCELINE_LOG_LEVEL', LEVELS) ?? 'info';
  const format = choice(env, 'FENCELINE_LOG_FORMAT', ['json', 'text']) ?? (process.stderr.isTTY ? 'text' : 'json');
  const options = { level, base: undefined, formatters: { level: (name: string) => ({ level: name }) } };
  return pino(
    options,
    format === 'json' ? pino.destination(2) : { write: (json) => process.stderr.write(plain(json)) },
  );
}

function plain(json: string): string {
  const { time, level, msg, err, node: _, ...fields } = JSON.parse(json);
  const pairs = Object.entries(fields).map(
    ([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  );
  const head = [new Date(time).toTimeString().slice(0, 8), level.toUpperCase().padEnd(5), msg, ...pairs].join(' ');
  const cause = level === 'error' ? (err?.stack ?? err?.message) : err?.message;
  return `${line(head)}\n${cause ? `  ${prose(cause)}\n` : ''}`;
}

/** Logs an error without its other properties, where drivers put rows and headers, and without secrets. */
export function guarded(logger: Logger, env: NodeJS.ProcessEnv, token: string): Logger {
  const named = Object.entries(env).flatMap(([name, value]) => (value && SECRET_NAME.test(name) ? [value] : []));
  const secrets = [token, ...named].filter(({ length }) => length >= MIN_SECRET_CHARS);
  const redact = (text: string): string =>
    secrets.reduce((rest, secret) => rest.replaceAll(secret, '[secret]'), text).replace(SECRET_FORM, '[secret]');
  function err(error: unknown): object {
    const { name, code, stack } =
      error instanceof Error ? (error as NodeJS.ErrnoException) : ({} as Partial<NodeJS.ErrnoException>);
    return { type: name, code, message: redact(messageOf(error)), stack: stack && redact(stack) };
  }
  return logger.child({}, { serializers: { err } });
}

export function choice(env: NodeJS.ProcessEnv, name: string, values: readonly string[]): string | undefined {
  const value = env[name]?.trim().toLowerCase();
  if (!value || values.includes(value)) return value || undefined;
  throw new ConfigError('invalid_config', `${name} is ${quote(value)}, and must be one of ${values.join(', ')}`);
}
