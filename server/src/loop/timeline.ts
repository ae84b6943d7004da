import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { timestampFromMs } from '@bufbuild/protobuf/wkt';
import type { AttemptEnded, Entry } from '#log';
import { AttemptOutcome, type TimelineItem, TimelineItemSchema, WaitReason } from '#proto';
import { type LogRecord, toolResultOf } from './records.js';

type ItemKind = MessageInitShape<typeof TimelineItemSchema>['kind'];

/** Tells one run's records as attempts, tool executions, waits and takeovers. */
export class Timeline {
  readonly items: TimelineItem[] = [];
  step = 0;
  private attempt?: TimelineItem;
  private wait?: TimelineItem;
  private readonly tools = new Map<string, string>();
  private readonly executions = new Map<string, TimelineItem>();

  constructor(private readonly turn: number) {}

  /** Reading can begin at any entry that starts a step; what it holds of the step before has step 0. */
  read(entry: Entry): void {
    for (const record of entry.records) if (record.turn === this.turn) this.apply(record, entry);
  }

  private apply(record: LogRecord, { atMs, epoch }: Entry): void {
    const at = timestampFromMs(atMs);
    const begin = (kind: ItemKind): TimelineItem => {
      const item = create(TimelineItemSchema, { startedAt: at, step: this.step, kind });
      this.items.push(item);
      return item;
    };
    const moment = (kind: ItemKind): void => {
      begin(kind).endedAt = at;
    };
    const waitFor = (reason: WaitReason): void => {
      this.wait = begin({ case: 'wait', value: { reason } });
    };
    const { kind } = record;
    if (this.wait && kind.case !== 'toolFinished') this.wait.endedAt ??= at;
    switch (kind.case) {
      case 'stepStarted':
        this.step = kind.value.step;
        break;
      case 'attemptStarted': {
        const { requestId, sha256, bytes, summarizes } = kind.value;
        const hex = Buffer.from(sha256).toString('hex');
        this.attempt = begin({
          case: 'attempt',
          value: { requestId, sha256: hex, bytes, summary: Boolean(summarizes) },
        });
        break;
      }
      case 'attemptEnded':
      case 'lookupEnded':
        for (const part of record.message?.parts ?? []) {
          if (part.kind.case === 'toolCall') this.tools.set(part.kind.value.id, part.kind.value.tool);
        }
        if (this.attempt && kind.value.outcome) settle(this.attempt, kind.value, kind.case === 'lookupEnded', at);
        if (kind.value.retryAtMs) waitFor(WaitReason.RETRY);
        break;
      case 'toolDispatched': {
        const { callId } = kind.value;
        const earlier = this.executions.get(callId);
        if (earlier) endExecution(earlier, 'outcome_unknown', at);
        this.executions.set(callId, begin({ case: 'tool', value: { callId, tool: this.tools.get(callId) } }));
        break;
      }
      case 'toolFinished': {
        const result = toolResultOf(record);
        const execution = result && this.executions.get(result.callId);
        if (execution) endExecution(execution, result.outcome.case === 'error' ? result.outcome.value.code : '', at);
        break;
      }
      case 'permissionRequested':
        waitFor(WaitReason.APPROVAL);
        break;
      case 'parked':
        waitFor(kind.value.reason);
        break;
      case 'permissionDecided': {
        const { callId, approved, reason, by } = kind.value;
        moment({ case: 'decision', value: { callId, approved, reason, by } });
        break;
      }
      case 'takenOver':
        moment({ case: 'takeover', value: { epoch } });
        break;
      case 'abortRequested':
        moment({ case: 'abort', value: { by: kind.value.by } });
    }
  }
}

function settle(item: TimelineItem, ended: AttemptEnded, byLookup: boolean, at: TimelineItem['endedAt']): void {
  if (item.kind.case !== 'attempt') return;
  const { outcome, code, detail } = ended;
  item.endedAt = at;
  Object.assign(item.kind.value, {
    outcome,
    code,
    message: detail,
    usage: ended.usage ?? item.kind.value.usage,
    billed: outcome !== AttemptOutcome.NOT_SENT && (outcome !== AttemptOutcome.FAILED || ended.usage !== undefined),
    recovered: byLookup && outcome === AttemptOutcome.SUCCEEDED,
  });
}

function endExecution(item: TimelineItem, errorCode: string, at: TimelineItem['endedAt']): void {
  item.endedAt = at;
  if (item.kind.case === 'tool') item.kind.value.errorCode = errorCode;
}
