// The job that every contender does: a streamed model call, then a tool call, repeated.
import { createHash } from 'node:crypto';

export const MODEL = 'bench';
export const TOOL = {
  name: 'fetch_page',
  description: 'Returns one page of the archive.',
  schema: { type: 'object', properties: { page: { type: 'integer' } }, required: ['page'] },
};

/** The provider reads its orders from the prompt. With `stamped`, each delta is the time at which it was sent. */
export const promptFor = ({ id, steps, deltas, gapMs, stamped }) =>
  `<plan ${id} ${steps} ${deltas} ${gapMs} ${Number(stamped)}>`;

export function planIn(text) {
  const [id, ...numbers] = text.slice('<plan '.length, text.indexOf('>')).split(' ');
  const [steps, deltas, gapMs, stamped] = numbers.map(Number);
  return { id, steps, deltas, gapMs, stamped };
}

export const wordsOf = (deltas) => Array.from({ length: deltas }, (_, i) => `t${i} `);

/** One clock for all processes on the machine. */
export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

// Words from a small vocabulary, so that a store can compress pages about as well as prose.
const hashOf = (n) => createHash('sha1').update(String(n)).digest();
const vocabulary = Array.from({ length: 512 }, (_, i) =>
  hashOf(i)
    .toString('base64url')
    .slice(0, 3 + (i % 6)),
);
const archive = Array.from({ length: 70_000 }, (_, i) => vocabulary[hashOf(-i).readUInt16LE() % 512]).join(' ');

export const fetchPage = ({ page }, bytes = 1024) => archive.substr((page % 256) * 1024, bytes);
