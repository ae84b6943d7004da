import { quote, Refusal } from '../errors.js';
import { checkLimit, type Limits } from '../limits.js';
import { NAME, NAME_RULE } from '../names.js';
import type { PlannedSchedule, ScheduleDefinition } from '../store/schedules.js';
import { Timetable } from './timetable.js';

/** Refuses a schedule that could never start a run. */
export function planSchedule(
  given: ScheduleDefinition,
  agents: ReadonlyMap<string, unknown>,
  limits: Limits,
): PlannedSchedule {
  const { tenant, name, agent, cron, input, paused } = given;
  const timezone = given.timezone || 'UTC';
  if (!NAME.test(name)) throw new Refusal('invalid_request', `The schedule's name ${quote(name)} must be ${NAME_RULE}`);
  const nextAt = Timetable.of({ cron, timezone }).after(new Date());
  if (!nextAt) throw new Refusal('invalid_cron', `The cron expression ${quote(cron)} is never due`);
  if (!agents.has(agent)) throw new Refusal('unknown_agent', `There is no agent ${quote(agent)} on this server`);
  if (!/\S/.test(input)) throw new Refusal('empty_prompt', "The schedule's input is empty");
  if (input.includes('\0')) throw new Refusal('invalid_request', "A schedule's input cannot hold a NUL character");
  checkLimit(limits, 'scheduleInputBytes', Buffer.byteLength(input), "The size of the schedule's input");
  return { tenant, name, agent, cron, timezone, input: input.toWellFormed(), paused, nextAt };
}
