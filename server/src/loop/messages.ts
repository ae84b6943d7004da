import { type ArtifactRef, type Message, type Part, Role } from '#proto';

export const partOf = (kind: Part['kind']): Part => ({ $typeName: 'fenceline.v1.Part', kind });

/** Its index and turn are set when its record joins a draft. */
export const newMessage = (role: Role, parts: Part[]): Message => ({
  $typeName: 'fenceline.v1.Message',
  role,
  parts,
  index: 0,
  turn: 0,
  withholdsAttachments: false,
});

export const note = (text: string): Message => newMessage(Role.NOTE, [partOf({ case: 'text', value: text })]);

export function textOf(parts: readonly Part[], kind: 'text' | 'reasoning' = 'text'): string {
  let text = '';
  for (const part of parts) if (part.kind.case === kind) text += part.kind.value;
  return text;
}

/** Every artifact that these parts name. */
export function refsIn(parts: readonly Part[]): ArtifactRef[] {
  const refs: ArtifactRef[] = [];
  for (const { kind, opaque } of parts) {
    if (opaque) refs.push(opaque);
    if (kind.case === 'toolResult' && kind.value.fullOutput) refs.push(kind.value.fullOutput);
    if (kind.case !== 'attachment' && kind.case !== 'toolResult') continue;
    for (const { source } of kind.case === 'attachment' ? [kind.value] : kind.value.attachments) {
      if (source.case === 'ref') refs.push(source.value);
    }
  }
  return refs;
}
