import { type KeyPath, Mistake } from './mistake.js';

/** The name is repeated only if it looks like one, since a secret may have been pasted in its place. */
export function readVariable(env: NodeJS.ProcessEnv, name: string, path: KeyPath): string {
  const value = env[name]?.trim();
  if (value) return value;
  throw new Mistake(path, `The environment variable ${/^[A-Z\d_]+$/.test(name) ? name : 'that it names'} is not set`);
}

/** An HTTP client would quote a value that it refuses. */
export function checkHeaderValue(value: string, path: KeyPath): string {
  if (/^[\t -~]*$/.test(value)) return value;
  throw new Mistake(path, 'Its value has a character that a header cannot carry');
}

interface HeaderSettings {
  readonly headers?: Readonly<Record<string, string>>;
  readonly headersEnv?: Readonly<Record<string, string>>;
}

export function readHeaders(env: NodeJS.ProcessEnv, settings: HeaderSettings, path: KeyPath): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const section of ['headers', 'headersEnv'] as const) {
    for (const [name, text] of Object.entries(settings[section] ?? {})) {
      const at = [...path, section, name];
      headers[name.toLowerCase()] = checkHeaderValue(section === 'headers' ? text : readVariable(env, text, at), at);
    }
  }
  return headers;
}
