// Child processes, and what Linux says they cost.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

export const pathTo = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** The child ends with this process at the latest. */
export function startChild(command, args, options) {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'], ...options });
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  const closed = once(child, 'close').finally(() => process.off('exit', kill));
  const stop = async () => {
    child.kill();
    await closed;
  };
  return { pid: child.pid, lines: child.stdout && createInterface(child.stdout), closed, stop };
}

/** Runs a Node script until it prints "listening on URL". */
export async function startService(args, env = {}, stderr = 'inherit') {
  const child = startChild(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', stderr],
  });
  const url = await new Promise((resolve, reject) => {
    child.lines.on('line', (line) => line.includes('listening on ') && resolve(line.split(' ').at(-1)));
    child.closed.then(() => reject(new Error(`${args[0]} ended before it listened`)));
  });
  return { ...child, url };
}

const MS_PER_CLOCK_TICK = 10;

function readProc(path) {
  try {
    return readFileSync(`/proc/${path}`, 'latin1');
  } catch {
    // It has just ended, and its parent now accounts for it.
    return '';
  }
}

/** CPU time of a process and, unless `alone`, of every descendant, living or not. */
export function cpuMs(pid, alone = false) {
  const [user, system, deadUser, deadSystem] = readProc(`${pid}/stat`)
    .split(') ')
    .at(-1)
    .split(' ')
    .slice(11, 15)
    .map(Number);
  if (user === undefined) return 0;
  const own = (user + system) * MS_PER_CLOCK_TICK;
  if (alone) return own;
  const children = readdirSync('/proc').filter((name) => /^\d+$/.test(name) && parentOf(name) === Number(pid));
  return children.reduce((total, child) => total + cpuMs(child), own + (deadUser + deadSystem) * MS_PER_CLOCK_TICK);
}

const parentOf = (pid) => Number(readProc(`${pid}/stat`).split(') ').at(-1).split(' ')[1]);

/** Resident memory now, and at its peak. */
export function memoryMb(pid) {
  const field = (name) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(readProc(`${pid}/status`))[1]) / 1024;
  return { now: field('VmRSS'), peak: field('VmHWM') };
}
