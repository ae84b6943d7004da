export interface Stretch {
  readonly startMs: number;
  readonly endMs: number;
}

export interface TimeScale {
  /** Where a moment lies along the run, from 0 to 1. */
  at(ms: number): number;
  /** A wait that lasted longer is drawn this long. */
  readonly longestMs: number;
}

const MIN_LONGEST_MS = 1000;

const lengthOf = ({ startMs, endMs }: Stretch): number => endMs - startMs;

/** Shortens long waits, since beside an approval that took an hour all the work would be drawn as dots. */
export function timeScale(run: Stretch, work: readonly Stretch[], waits: readonly Stretch[]): TimeScale {
  const longestMs = work.reduce((longest, stretch) => Math.max(longest, lengthOf(stretch)), MIN_LONGEST_MS);
  const shortened = waits.filter((wait) => lengthOf(wait) > longestMs);
  function drawnMs(ms: number): number {
    let drawn = ms - run.startMs;
    for (const wait of shortened) {
      const waitedMs = Math.min(Math.max(ms - wait.startMs, 0), lengthOf(wait));
      drawn -= waitedMs * (1 - longestMs / lengthOf(wait));
    }
    return drawn;
  }
  const wholeMs = Math.max(drawnMs(run.endMs), 1);
  return { longestMs, at: (ms) => Math.min(Math.max(drawnMs(ms) / wholeMs, 0), 1) };
}
