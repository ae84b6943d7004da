import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { scratchFolder } from '../support/databases.js';
import { reservePort } from '../support/ports.js';

export const WAIT = { timeout: 45_000, interval: 20 };

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

export const officialServer = (name) =>
  path(`../../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export function configFile(content) {
  const file = join(scratchFolder(), 'fenceline.yaml');
  writeFileSync(file, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return file;
}

/** An agent that makes these calls, a step for each. */
export const calling = (calls, settings = {}) => ({
  model: 'scripted',
  params: { script: calls.map(([tool, input]) => ({ toolCalls: [{ tool, input }] })) },
  ...settings,
});

export const asking = { permission: 'ask', approver: 'the test' };

/** What became of each call in a run. */
export const outcomesOf = ({ messages }) =>
  messages.filter(({ role }) => role === 'tool').flatMap(({ parts }) => parts);

export function ledger() {
  const file = join(scratchFolder(), 'ledger');
  return {
    file,
    server: { command: process.execPath, args: [path('fixtures/ledger.mjs')], env: { LEDGER: file }, prefix: '' },
    events: () => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []),
  };
}

export async function everythingOverHttp(port?: number) {
  port ??= await reservePort();
  const args = ['--import', path('fixtures/loopback.mjs'), officialServer('everything'), 'streamableHttp'];
  const child = spawn(process.execPath, args, { env: { PORT: String(port) }, stdio: ['ignore', 'pipe', 'ignore'] });
  const exited = once(child, 'close');
  let output = '';
  const stop = () => child.kill('SIGKILL') && exited;
  onTestFinished(stop);
  const bound = await new Promise((resolve, reject) => {
    child.stdout.on('data', (data) => {
      output += data;
      const match = /^port (\d+)\n/m.exec(output);
      if (match) resolve(Number(match[1]));
    });
    void exited.then(() => reject(new Error('server-everything ended')));
  });
  return { port: bound, url: `http://127.0.0.1:${bound}/mcp`, output: () => output, stop };
}

export function codeBlocks(page, language) {
  const text = readFileSync(path(`../../../docs/${page}.md`), 'utf8');
  return [...text.matchAll(new RegExp(`\`\`\`${language}\n(.*?)\`\`\``, 'gs'))].map(([, block]) => block);
}
