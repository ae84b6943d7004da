import { connect, deleteSession, exportSession, importSession, type Part, Session } from '#client';
import { SessionSchema } from '#proto';
import { json, line, prose } from '../printable.js';
import { UsageError } from './exit-codes.js';
import { type ClientOptions, collect, printList, time } from './listing.js';
import { print, styled } from './terminal.js';

export async function listSessions(options: ClientOptions & { label?: readonly string[] }): Promise<void> {
  const { sessions } = connect(options);
  const metadata = Object.fromEntries((options.label ?? []).map(splitLabel));
  const found = await collect(
    options,
    (page) => sessions.listSessions({ metadata, ...page }),
    (page) => page.sessions,
  );
  printList(options, SessionSchema, found, {
    SESSION: (session) => session.id,
    AGENT: (session) => session.agent,
    TURNS: (session) => session.turns,
    UPDATED: (session) => time(session.updatedAt),
    LABELS: (session) =>
      Object.entries(session.metadata)
        .map((pair) => pair.join('='))
        .join(' '),
  });
}

function splitLabel(label: string): [string, string] {
  const at = label.indexOf('=');
  if (at < 0) throw new UsageError(`--label takes KEY=VALUE, not ${json(label)}`);
  return [label.slice(0, at), label.slice(at + 1)];
}

export async function showSession(id: string, options: ClientOptions): Promise<void> {
  const session = await Session.resume(id, { url: options.url });
  for (const message of await session.messages()) {
    if (options.json) print(json(message));
    // Indented, so that no text can pass for another speaker's heading.
    else
      print(
        `${styled(process.stdout, 'bold', message.role)}\n${message.parts.map(showPart).join('\n').replace(/^/gm, '  ')}`,
      );
  }
}

function showPart(part: Part): string {
  switch (part.type) {
    case 'text':
      return prose(part.text);
    case 'thinking':
      return `[thinking] ${prose(part.text)}`;
    case 'attachment':
      return line(`[${part.ref.mediaType}] ${part.name ?? part.ref.sha256}`);
    case 'tool_call':
      return line(`→ ${part.tool} ${json(part.input)}`);
    case 'tool_result':
      return `← ${json(part.output)}`;
    case 'tool_error':
      return line(`✗ ${part.error.code}: ${part.error.message}`);
  }
}

const printId = (sessionId: string, options: ClientOptions): void =>
  print(options.json ? json({ sessionId }) : sessionId);

export async function forkSession(id: string, options: ClientOptions & { turn?: number }): Promise<void> {
  const session = await Session.resume(id, { url: options.url });
  printId((await session.fork({ turn: options.turn })).id, options);
}

export async function saveSession(id: string, file: string, options: ClientOptions): Promise<void> {
  await exportSession(id, file, { url: options.url });
  printId(id, options);
}

export async function loadSession(file: string, options: ClientOptions): Promise<void> {
  printId((await importSession(file, { url: options.url })).id, options);
}

export async function removeSession(id: string, options: ClientOptions): Promise<void> {
  // A mistyped id must not look like a deletion.
  await Session.resume(id, { url: options.url });
  await deleteSession(id, options);
  printId(id, options);
}
