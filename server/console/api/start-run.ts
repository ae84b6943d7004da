import type { MessageInitShape } from '@bufbuild/protobuf';
import type { Accepted, RunAgentRequestSchema } from '#proto';
import { api } from './sign-in.js';

export interface Draft {
  /** The same for as long as the draft is, so that sending it again after a lost reply starts no second run. */
  readonly requestId: string;
  readonly prompt: string;
  readonly files: readonly File[];
}

/** Resolves once the run is recorded. The session's page follows it from there. */
export async function startRun(
  { requestId, prompt, files }: Draft,
  target: Pick<MessageInitShape<typeof RunAgentRequestSchema>, 'sessionId' | 'agent' | 'settings' | 'ifBusy'>,
): Promise<Accepted> {
  const parts = await Promise.all(
    files.map(async (file) => {
      const value = { data: new Uint8Array(await file.arrayBuffer()), mediaType: file.type };
      return { kind: { case: 'attachment', value: { name: file.name, source: { case: 'inline', value } } } } as const;
    }),
  );
  const metadata = target.sessionId ? undefined : { source: 'console' };
  const stream = new AbortController();
  try {
    const request = { ...target, requestId, prompt, parts, metadata };
    for await (const { kind } of api().agents.runAgent(request, { signal: stream.signal })) {
      if (kind.case === 'accepted') return kind.value;
    }
    throw new Error('The server did not accept the run');
  } finally {
    stream.abort();
  }
}
