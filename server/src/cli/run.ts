import { fstatSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { Agent, connect, FencelineError, fileAttachment } from '#client';
import { WaitReason } from '#proto';
import { exitCodes, UsageError } from './exit-codes.js';
import { describeFailure } from './failure.js';
import { type FollowOptions, followRun } from './follow-run.js';
import { ask } from './questions.js';
import { note } from './terminal.js';

export interface RunOptions extends FollowOptions {
  readonly url?: string;
  readonly model?: string;
  readonly agent?: string;
  readonly session?: string;
  readonly system?: string;
  readonly thinking?: 'auto' | 'high' | 'off';
  readonly maxSteps?: number;
  readonly params?: Record<string, unknown>;
  readonly attach?: readonly string[];
}

export async function run(words: readonly string[], options: RunOptions): Promise<void> {
  const typed = words.filter((word) => word !== '-').join(' ');
  const piped = readsStdin(words) ? await readStdin() : '';
  const text = [typed, piped].filter((part) => part.trim()).join('\n\n');
  const attachments = await Promise.all((options.attach ?? []).map((path) => fileAttachment(path)));
  if (!text && attachments.length === 0) throw new UsageError('Give a prompt, as an argument or on stdin');
  const agent = agentOf(options);
  await noteIfScripted(options);
  const stream = agent.stream([text, ...attachments], { sessionId: options.session });
  process.exitCode = await followRun(agent, stream, options);
  if (process.stdout.isTTY && !options.json && !options.session) note(`Session: ${await stream.sessionId}`);
}

/** One turn for each line. In a terminal a failed or interrupted turn does not end the chat. */
export async function chat(options: RunOptions): Promise<void> {
  const agent = agentOf(options);
  const { isTTY } = process.stdin;
  let sessionId = options.session;
  await noteIfScripted(options);
  for await (const text of isTTY ? typedLines() : pipedLines()) {
    if (!text.trim()) continue;
    const stream = agent.stream(text.replace(/^\uFEFF/, ''), { sessionId });
    const code = await followRun(agent, stream, options).catch((error) => {
      if (!isTTY || !(error instanceof FencelineError)) throw error;
      note(describeFailure(error), 'red');
      return exitCodes.failure;
    });
    sessionId ||= await stream.sessionId.catch(() => undefined);
    if (!isTTY || code === exitCodes.waiting) process.exitCode = code;
    if (code === exitCodes.waiting || (!isTTY && code !== exitCodes.success)) break;
  }
  if (sessionId) note(`Continue with: fenceline chat --session ${sessionId}`);
}

/** Starts nothing and decides nothing. */
export async function watch(runId: string, options: RunOptions): Promise<void> {
  const { run } = await connect(options).agents.getRun({ runId });
  // No event says so, and the last one shown may be a request that has been approved.
  if (run?.waiting?.reason === WaitReason.EXECUTOR) note('The run waits for a client that has its tools.', 'yellow');
  const agent = new Agent({ url: options.url });
  process.exitCode = await followRun(agent, agent.watch(runId), { ...options, watching: true });
}

async function* typedLines(): AsyncGenerator<string> {
  const history: string[] = [];
  for (let text = await ask('> ', undefined, history); text !== undefined; text = await ask('> ', undefined, history)) {
    yield text;
  }
}

async function* pipedLines(): AsyncGenerator<string> {
  try {
    yield* createInterface({ input: process.stdin });
  } finally {
    // A writer that goes on would keep the process alive after the chat has stopped.
    process.stdin.destroy();
  }
}

const agentOf = ({ url, model, agent, system, thinking, maxSteps, params }: RunOptions): Agent =>
  new Agent({ url, model, agent, systemPrompt: system, thinking, maxSteps, params });

/** Beside a prompt, only a shell's pipe or redirection counts: a parent process may leave its socket open for ever. */
function readsStdin(words: readonly string[]): boolean {
  if (words.includes('-')) return true;
  if (words.length === 0) return !process.stdin.isTTY;
  const stdin = fstatSync(0);
  return stdin.isFIFO() || stdin.isFile();
}

async function readStdin(): Promise<string> {
  const bytes = await buffer(process.stdin);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError('stdin is not UTF-8 text. Send an image or a document with --attach');
  }
}

async function noteIfScripted({ url, model, agent, session }: RunOptions): Promise<void> {
  if (model || agent || session) return;
  // The run reports a server that cannot be reached, and better.
  const listing = await connect({ url })
    .host.listModels({ pageSize: 1 }, { timeoutMs: 1000 })
    .catch(() => undefined);
  if (listing?.defaultModel !== 'scripted') return;
  note('The server has no provider key, so the scripted model answers: it echoes the prompt.');
  note('For a real model, start the server with ANTHROPIC_API_KEY or OPENAI_API_KEY.');
}
