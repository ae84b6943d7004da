import { createContext, Script } from 'node:vm';

export class OutOfTime extends Error {}

const MAX_TRIES = 10;
const context = createContext({ work: undefined });
const script = new Script('work()');

/** Milliseconds of CPU that this process has used. */
export function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Stops repeatable, synchronous work after `ms`, even inside a regular expression. It is no sandbox. */
export function timeBox<T>(ms: number, work: () => T): T {
  const startMs = cpuMs();
  for (let tries = 1; ; tries++) {
    context.work = work;
    try {
      return script.runInContext(context, { timeout: ms });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      // On a busy machine the time may have gone to other processes.
      if (tries === MAX_TRIES || cpuMs() - startMs >= ms / 2) throw new OutOfTime(`it takes more than ${ms} ms`);
    } finally {
      context.work = undefined;
    }
  }
}
