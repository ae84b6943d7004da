/** The words that logs, metrics and spans share. None comes from a prompt, a provider or a tool. */
import { timestampMs } from '@bufbuild/protobuf/wkt';
import type { AttemptEnded } from '#log';
import { AttemptOutcome, type Run, StopReason, type ToolResult } from '#proto';

/** A stop reason, or an error's code. */
export const runOutcome = ({ outcome }: Run): string =>
  outcome.case === 'done' ? StopReason[outcome.value.stopReason].toLowerCase() : (outcome.value?.code ?? '');

export const attemptOutcome = ({ code, outcome }: AttemptEnded): string =>
  code || AttemptOutcome[outcome].toLowerCase();

export const attemptFailed = ({ outcome }: AttemptEnded): boolean =>
  outcome !== AttemptOutcome.SUCCEEDED && outcome !== AttemptOutcome.ABORTED;

export const toolOutcome = ({ outcome }: ToolResult): string => (outcome.case === 'error' ? outcome.value.code : 'ok');

export const startOf = ({ createdAt }: Run): number => (createdAt ? timestampMs(createdAt) : 0);
