/** Keeps secrets out of logs, errors and tool results. */

const MARK = '[redacted]';
/** Hiding a shorter value would garble ordinary text. */
const SHORTEST = 8;
/** An error loses less by that. A local server's placeholder key, such as "x", would still riddle it. */
const SHORTEST_IN_ERROR = 4;
const SECRET_NAME = /key|token|secret|passw|credential/i;
const URL_PASSWORD = /(?<=:\/\/[^\s:/]{0,64}:)[^\s/]+(?=@)/;
/** Providers quote a key with its middle starred out. */
const SECRET_SHAPE = new RegExp(`\\b(?:fl_|sk-)[\\w*-]{8,}|(?<=Bearer )\\S{16,}|${URL_PASSWORD.source}`, 'g');

/** The values of variables that are named like secrets, and the passwords in those that are URLs. */
export const secretsIn = (env: NodeJS.ProcessEnv): string[] =>
  Object.entries(env)
    .map(([name, value = '']) => (SECRET_NAME.test(name) ? value : (URL_PASSWORD.exec(value)?.[0] ?? '')))
    .filter(({ length }) => length >= SHORTEST);

/** Removes these secrets and nothing else, so it suits text whose meaning matters. */
export const redact = (text: string, secrets: readonly string[], shortest = SHORTEST): string =>
  secrets
    .flatMap(formsOf)
    .filter(({ length }) => length >= shortest)
    // One secret may be part of another.
    .sort((a, b) => b.length - a.length)
    .reduce((rest, form) => rest.replaceAll(form, MARK), text);

/** Makes an error's words fit to keep: without these secrets or anything shaped like one, and of bounded length. */
export function scrub(message: string, secrets: readonly string[], maxChars = 2000): string {
  const clean = redact(message, secrets, SHORTEST_IN_ERROR).replace(SECRET_SHAPE, MARK);
  return (clean.length > maxChars ? `${clean.slice(0, maxChars)}…` : clean).toWellFormed();
}

/** A secret can come back inside JSON, without its scheme, or a line at a time. */
const formsOf = (secret: string): string[] => [
  JSON.stringify(secret).slice(1, -1),
  ...secret.split('\n').map((line) => line.trim().replace(/^(Bearer|Basic) +/i, '')),
];
