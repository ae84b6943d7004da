/** A conversation as rows, made from a session's messages or from a run's events. */
import { type AgentEvent, type ArtifactRef, type Attachment, type Message, Role, type ToolResult } from '#proto';

export interface ToolOutcome {
  readonly outcome: ToolResult['outcome'];
  readonly attachments?: readonly Attachment[];
  readonly fullOutput?: ArtifactRef;
}

export type Content =
  | { readonly kind: 'user' | 'text' | 'thinking' | 'note' | 'hosted'; readonly text: string }
  | { readonly kind: 'attachment'; readonly attachment: Attachment }
  | { readonly kind: 'tool'; readonly tool: string; readonly inputJson: string; readonly result?: ToolOutcome }
  /** Follows the rest of its turn. */
  | { readonly kind: 'end' };

/** A row that changes is replaced, so an unchanged one is never drawn again. */
export type Row = Content & { readonly key: string; readonly turn: number };

export const endOf = (turn: number): Row => ({ kind: 'end', key: `end ${turn}`, turn });

const textKinds: Partial<Record<Role, 'user' | 'note'>> = { [Role.USER]: 'user', [Role.NOTE]: 'note' };

export class Rows {
  readonly all: Row[] = [];
  readonly #calls = new Map<string, number>();
  #step = 0;
  #stepStart = 0;

  addMessage({ role, parts, index, turn }: Message): void {
    for (const [position, { kind }] of parts.entries()) {
      const add = (content: Content): number => this.all.push({ ...content, turn, key: `${index}.${position}` });
      if (kind.case === 'text') add({ kind: textKinds[role] ?? 'text', text: kind.value });
      else if (kind.case === 'reasoning' && kind.value) add({ kind: 'thinking', text: kind.value });
      else if (kind.case === 'hosted') add({ kind: 'hosted', text: kind.value });
      else if (kind.case === 'attachment') add({ kind: 'attachment', attachment: kind.value });
      else if (kind.case === 'toolCall') this.#call(turn, kind.value);
      else if (kind.case === 'toolResult') this.#answer(kind.value.callId, kind.value);
    }
  }

  addEvent(turn: number, { kind }: AgentEvent): void {
    switch (kind.case) {
      case 'stepStart':
        // A repeat voids the deltas that its step streamed before.
        if (kind.value.step === this.#step) this.all.length = this.#stepStart;
        this.#step = kind.value.step;
        this.#stepStart = this.all.length;
        break;
      case 'textDelta':
      case 'thinking':
        this.#append(turn, kind.case === 'thinking' ? 'thinking' : 'text', kind.value.delta);
        break;
      case 'toolCall':
        this.#call(turn, kind.value);
        break;
      case 'toolResult':
        this.#answer(kind.value.id, { ...kind.value, outcome: { case: 'outputJson', value: kind.value.outputJson } });
        break;
      case 'toolError':
        if (kind.value.error) this.#answer(kind.value.id, { outcome: { case: 'error', value: kind.value.error } });
    }
  }

  #append(turn: number, kind: 'text' | 'thinking', delta: string): void {
    const { all } = this;
    const last = all.length > this.#stepStart ? all.at(-1) : undefined;
    if (last?.kind === kind) all[all.length - 1] = { ...last, text: last.text + delta };
    else all.push({ kind, text: delta, turn, key: `turn ${turn} row ${all.length}` });
  }

  #call(turn: number, { id, tool, inputJson }: { id: string; tool: string; inputJson: string }): void {
    this.#calls.set(id, this.all.length);
    this.all.push({ kind: 'tool', tool, inputJson, turn, key: `call ${id}` });
  }

  /** A result whose call is on a page that has not been read waits for that page. */
  #answer(callId: string, result: ToolOutcome): void {
    const at = this.#calls.get(callId) ?? -1;
    const row = this.all[at];
    if (row?.kind === 'tool') this.all[at] = { ...row, result };
  }
}

/** The rows of finished turns. */
export function historyRows(messages: readonly Message[]): Row[] {
  const rows = new Rows();
  for (const [position, message] of messages.entries()) {
    rows.addMessage(message);
    if (messages[position + 1]?.turn !== message.turn) rows.all.push(endOf(message.turn));
  }
  return rows.all;
}
