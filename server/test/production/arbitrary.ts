import { ScalarType } from '@bufbuild/protobuf';
import fc from 'fast-check';

/** More runs, or other seeds, look further: FENCELINE_FUZZ_RUNS=2000 FENCELINE_FUZZ_SEED=7. */
export const fuzzing = (runs) => ({
  seed: Number(process.env.FENCELINE_FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FENCELINE_FUZZ_RUNS ?? runs),
  endOnFailure: true,
});

export const awkwardText = fc.oneof(
  fc.constantFrom('', ' ', '\0', 'a\0b', '__proto__', 'constructor', "'; --", '../..', '-1', '\ufeff', '\r\n'),
  fc.constantFrom('9'.repeat(19), '99999999999', 'x'.repeat(5000), '😀'.repeat(200), '{}', '[]', 'null', '{"a":'),
  fc.string({ unit: 'binary', maxLength: 12 }),
  fc.json({ maxDepth: 2 }),
);

const small = fc.integer({ min: 0, max: 3 });
const scalars = {
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.BYTES]: fc.uint8Array({ maxLength: 16 }),
  [ScalarType.UINT32]: fc.oneof(small, small, fc.constantFrom(2 ** 31, 2 ** 32 - 1)),
  [ScalarType.INT32]: fc.integer(),
  [ScalarType.UINT64]: fc.oneof(small.map(BigInt), fc.bigInt(0n, 2n ** 64n - 1n)),
  [ScalarType.INT64]: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
};

const mostly = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 6 }, rare);

/** Any message of a type. `likely` gives fields, by name, values that get past the first checks. */
export function messageOf(schema, likely = {}) {
  function single(field) {
    let any = scalars[field.scalar] ?? awkwardText;
    if (field.message) any = messageOf(field.message, likely);
    if (field.enum) any = mostly(fc.constantFrom(...field.enum.values.map(({ number }) => number)), fc.integer());
    const values = likely[`${schema.name}.${field.localName}`] ?? likely[field.localName];
    return values ? mostly(fc.constantFrom(...values), any) : any;
  }
  function member(field) {
    if (field.kind === 'oneof') {
      return fc.oneof(...field.fields.map((one) => single(one).map((value) => ({ case: one.localName, value }))));
    }
    if (field.fieldKind === 'map') return fc.dictionary(awkwardText, awkwardText, { maxKeys: 1 });
    return field.fieldKind === 'list' ? fc.array(single(field), { maxLength: 3 }) : single(field);
  }
  const members = schema.members.map((field) => {
    const usual = field.kind === 'oneof' || likely[field.localName] || likely[`${schema.name}.${field.localName}`];
    return [field.localName, fc.option(member(field), { nil: undefined, freq: usual ? 12 : 2 })];
  });
  return fc.record(Object.fromEntries(members));
}
