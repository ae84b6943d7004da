import { type Part, Role, Thinking } from '#proto';
import { skip } from '../../runner/case.js';
import { contains, equal, ok } from '../../runner/expect.js';
import { gate } from '../../runner/trial.js';
import { textPart, unique } from '../../wire/content.js';
import type { Context } from '../context.js';
import type { AdapterCase, AdapterRig, SendOptions } from '../rig.js';

const prompt = { thinking: Thinking.HIGH };

/** Options for a reply with signed reasoning. */
export function signed(t: AdapterRig, signature: string = unique()): SendOptions {
  if (!t.bench.dialect?.signs) skip(`The ${t.bench.dialect?.name} dialect has no opaque blocks.`);
  return { prompt, reply: { reasoning: { text: 'Thinking it over.', signature } } };
}

export function checkOpaque(parts: readonly Part[], { puts }: Context): void {
  const named = parts.flatMap(({ opaque }) => opaque ?? []);
  ok('parts with an opaque block', named.length > 0, 'the reasoning part', 'none');
  for (const ref of named)
    equal(
      'the ref that Put returned',
      puts.find(({ sha256 }) => sha256 === ref.sha256),
      ref,
    );
}

export const opaqueCases: AdapterCase[] = [
  {
    name: 'opaque/put-before-name',
    rule: 'put-before-name',
    async run(t) {
      const stored = gate();
      let asked = false;
      const sending = t.send({
        ...signed(t),
        onPut() {
          asked = true;
          return stored.opened;
        },
      });
      await t.trial.until('a Put call', () => asked || sending.ended);
      await t.trial.pause();
      equal(
        'parts that name a block before Put returned',
        sending.parts.filter(({ opaque }) => opaque),
        [],
      );
      stored.open();
      await sending.completion();
      checkOpaque(sending.parts, sending.sides.context);
    },
  },
  {
    name: 'opaque/is-replayed',
    rule: 'opaque-replay',
    async run(t) {
      const signature = unique();
      const first = t.send(signed(t, signature));
      await first.completion();
      const history = [
        { role: Role.USER, parts: [textPart('Think first.')] },
        { role: Role.ASSISTANT, parts: first.parts },
      ];
      const second = t.send({ prompt, history });
      await second.completion();
      contains('the next request', (await second.arrival()).body, signature);
    },
  },
];
