import { type AgentEvent, StopReason } from '#proto';
import { equal, ok } from '../runner/expect.js';

export type Kind = AgentEvent['kind'];

/** Where deltas are split is the server's choice, so streams are compared with neighbouring deltas joined. */
export function joinDeltas(events: readonly Kind[]): Kind[] {
  const joined: Kind[] = [];
  for (const event of events) {
    const last = joined.at(-1);
    if ((event.case === 'textDelta' || event.case === 'thinking') && last?.case === event.case) {
      joined[joined.length - 1] = { ...event, value: { ...event.value, delta: last.value.delta + event.value.delta } };
    } else {
      joined.push(event);
    }
  }
  return joined;
}

function line(event: Kind): string {
  switch (event.case) {
    case 'textDelta':
      return `text_delta ${event.value.delta}`;
    case 'thinking':
      return `thinking ${event.value.delta}`;
    case 'stepStart':
      return `step_start ${event.value.step}.${event.value.attempt}`;
    case 'stepEnd':
      return `step_end ${event.value.step}`;
    case 'toolCall':
      return `tool_call ${event.value.tool}`;
    case 'toolResult':
      return `tool_result ${event.value.tool}`;
    case 'toolError':
      return `tool_error ${event.value.tool} ${event.value.error?.code}`;
    case 'permissionRequest':
      return `permission_request ${event.value.tool}`;
    case 'done':
      return `done ${StopReason[event.value.stopReason]}`;
    case 'error':
      return `error ${event.value.code}`;
    default:
      return 'unknown';
  }
}

/** One short line for each event, such as `step_start 1.2` for the second attempt of step 1. */
export const outline = (events: readonly Kind[]): string[] => joinDeltas(events).map(line);

const GRAMMAR =
  /^((stepStart (textDelta |thinking )*)+(toolCall )*(permissionRequest |toolResult |toolError )*stepEnd )*(done|error) $/;

/** Checks a whole run against the rule `event-order`. */
export function checkOrder(events: readonly Kind[]): void {
  const words = joinDeltas(events).map((event) => `${event.case} `);
  ok('the order of events', GRAMMAR.test(words.join('')), 'the order of docs/protocol.md#event-order', outline(events));

  let step = 1;
  let attempt = 0;
  const seen = new Set<string>();
  const open = new Set<string>();
  for (const { case: kind, value } of events) {
    if (kind === 'stepStart') {
      equal('the step and attempt of step_start', [value.step, value.attempt], [step, ++attempt]);
    } else if (kind === 'toolCall') {
      ok('the id of a tool_call', value.id !== '' && !seen.has(value.id), 'a new id', value.id);
      seen.add(value.id);
      open.add(value.id);
    } else if (kind === 'permissionRequest' || kind === 'toolResult' || kind === 'toolError') {
      ok(`the id of a ${kind} event`, open.has(value.id), 'a call that is still open', value.id);
      if (kind !== 'permissionRequest') open.delete(value.id);
    } else if (kind === 'stepEnd') {
      equal('the step of step_end', value.step, step++);
      equal('calls without a result at step_end', [...open], []);
      attempt = 0;
    }
  }
}
