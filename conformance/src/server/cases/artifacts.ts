import { randomBytes } from 'node:crypto';
import { equal } from '../../runner/expect.js';
import { refOf, refPart, sha256, uniquePng } from '../../wire/content.js';
import { refused } from '../error-codes.js';
import type { ServerCase } from '../rig.js';

// No RPC deletes an artifact, so each one here joins a session and goes with it.
export const artifactCases: ServerCase[] = [
  {
    name: 'artifact/put-and-read',
    rule: 'artifacts',
    async run(t) {
      const data = uniquePng();
      const ref = await t.put(data, 'image/png');
      equal('the ref of the same bytes', await t.put(data, 'image/png'), ref);
      await t.run({}, { parts: [refPart(ref)] });
      equal('the ref', ref, refOf(data, 'image/png'));
      equal('the bytes', await t.read(ref), Buffer.from(data));
    },
  },
  {
    name: 'artifact/over-4-mib',
    rule: 'frame-size',
    grpcOnly: true,
    alone: true,
    async run(t) {
      const data = Buffer.concat([uniquePng(), randomBytes(4_300_000)]);
      const ref = await t.put(data, 'image/png');
      await t.run({}, { parts: [refPart(ref)] });
      equal('the hash of the bytes read', sha256(await t.read(ref)), sha256(data));
    },
  },
  {
    name: 'artifact/inline-data-becomes-a-ref',
    rule: 'artifacts',
    async run(t) {
      const data = uniquePng();
      const source = { case: 'inline', value: { data, mediaType: 'image/png' } } as const;
      const run = await t.run(
        {},
        { prompt: '', parts: [{ kind: { case: 'attachment', value: { source, name: 'dot.png' } } }] },
      );
      const [message] = await t.messages(run.ids.sessionId);
      const stored = message?.parts.map(
        ({ kind }) => kind.case === 'attachment' && [kind.value.name, kind.value.source.value],
      );
      equal('the parts', stored, [['dot.png', refOf(data, 'image/png')]]);
    },
  },
  {
    name: 'artifact/missing',
    rule: 'artifacts',
    async run(t) {
      await refused(t.read(refOf(uniquePng(), 'image/png')), 'artifact_not_found');
    },
  },
];
