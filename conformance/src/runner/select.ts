import picomatch from 'picomatch';
import { fullName, type Job, SetupError } from './case.js';

type Named = Pick<Job, 'name' | 'protocol'>;

/** A glob matches a case's name with or without its protocol, and everything under a folder that it names. */
function matcher(glob: string): (job: Named) => boolean {
  const matches = picomatch(`${glob.replace(/\/$/, '')}{,/**}`, { nonegate: true });
  return (job) => matches(job.name) || matches(fullName(job));
}

/** A pattern that matches nothing is a mistake, and would otherwise pass in silence. */
function checkedMatcher(glob: string, jobs: readonly Named[], source: string): (job: Named) => boolean {
  const matches = matcher(glob);
  if (!jobs.some(matches)) throw new SetupError(`${source} ${JSON.stringify(glob)} matches no case. See --list.`);
  return matches;
}

export function selectJobs<T extends Named>(jobs: readonly T[], globs: readonly string[]): T[] {
  const matchers = globs.map((glob) => checkedMatcher(glob, jobs, '--case'));
  return jobs.filter((job) => globs.length === 0 || matchers.some((matches) => matches(job)));
}

/** Gives the reason why a case is expected to fail, if it is. */
export type KnownFailing = (job: Named) => string | undefined;

/** Each line is `GLOB # reason`. Blank lines and lines that start with `#` are ignored. */
export function parseKnownFailing(text: string, file: string, jobs: readonly Named[]): KnownFailing {
  const entries = text.split(/\r\n?|\n/).flatMap((raw, index) => {
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) return [];
    const source = `${file}:${index + 1}:`;
    const [, glob, reason] = /^([^\s#]+)\s*#\s*(.+)$/.exec(line) ?? [];
    if (!glob || !reason) throw new SetupError(`${source} expected "GLOB # reason", found ${JSON.stringify(line)}.`);
    return [{ matches: checkedMatcher(glob, jobs, source), reason }];
  });
  return (job) => entries.find(({ matches }) => matches(job))?.reason;
}
