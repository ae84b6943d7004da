import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { reservePort } from './ports.js';

export const cli = fileURLToPath(new URL('../../../dist/server/src/cli/main.js', import.meta.url));

export interface ServerOptions {
  /** All that it sees of an environment; see `freshDatabase`. */
  readonly env: Record<string, string>;
  readonly port?: number;
  readonly args?: string[];
  /** Another build of the CLI. */
  readonly main?: string;
}

/** A real `fenceline serve`, from `dist`. Rejects with its output if it ends before it listens. */
export async function startServer({ env, port, args = [], main = cli }: ServerOptions) {
  const token = env.FENCELINE_TOKEN ?? 'test-token-0123456789';
  const child = spawn(process.execPath, [main, 'serve', '--port', String(port ?? (await reservePort())), ...args], {
    env: { PATH: process.env.PATH, FENCELINE_TOKEN: token, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = once(child, 'close');
  const killChild = () => child.kill('SIGKILL');
  process.once('exit', killChild);
  void exited.then(() => process.off('exit', killChild));
  let output = '';
  const url = await new Promise<string>((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        output += text;
        const address = /listening on (\S+)/.exec(text)?.[1];
        if (address) resolve(address);
      });
    }
    void exited.then(() => reject(new Error(`The server ended: ${output}`)));
  });
  return {
    url,
    token,
    connection: { url, token },
    port: Number(new URL(url).port),
    child,
    output: () => output,
    /** Sends a signal, and waits for the process to end. */
    async stop(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      await exited;
    },
  };
}

export type TestServer = Awaited<ReturnType<typeof startServer>>;
