import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';

export const ADAPTER_TOKEN = 'test-adapter-token';

/** Runs an adapter's command on a free port until the test ends, and resolves to its URL. */
export async function startAdapter([command, ...args]: string[], env: Record<string, string>): Promise<string> {
  const child = spawn(command, [...args, '--port', '0'], {
    env: { PATH: process.env.PATH, FENCELINE_ADAPTER_TOKEN: ADAPTER_TOKEN, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const ended = once(child, 'exit').then(([code]) => Promise.reject(new Error(`The adapter ended with ${code}`)));
  const [line] = await Promise.race([once(child.stdout, 'data'), ended]);
  return /listening on (\S+)/.exec(String(line))[1];
}
