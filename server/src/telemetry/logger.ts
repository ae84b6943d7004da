import { type Logger, pino } from 'pino';
import { ConfigError } from '#client';
import { messageOf, quote } from '../errors.js';
import { line, prose } from '../printable.js';
import { scrub, secretsIn } from '../redact.js';

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];
const MAX_STACK_CHARS = 8000;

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
  const secrets = [token, ...secretsIn(env)];
  function err(error: unknown): object {
    const { name, code, stack } =
      error instanceof Error ? (error as NodeJS.ErrnoException) : ({} as Partial<NodeJS.ErrnoException>);
    return {
      type: name,
      code,
      message: scrub(messageOf(error), secrets),
      stack: stack && scrub(stack, secrets, MAX_STACK_CHARS),
    };
  }
  return logger.child({}, { serializers: { err } });
}

export function choice(env: NodeJS.ProcessEnv, name: string, values: readonly string[]): string | undefined {
  const value = env[name]?.trim().toLowerCase();
  if (!value || values.includes(value)) return value || undefined;
  throw new ConfigError('invalid_config', `${name} is ${quote(value)}, and must be one of ${values.join(', ')}`);
}
