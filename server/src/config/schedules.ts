import { DEFAULT_TENANT } from '../auth/credential.js';
import { type ErrorCode, Refusal } from '../errors.js';
import type { Limits } from '../limits.js';
import { planSchedule } from '../schedules/plan.js';
import type { PlannedSchedule } from '../store/schedules.js';
import { Mistake } from './mistake.js';
import type { ScheduleConfig } from './schema.js';

const keyAtFault: Partial<Record<ErrorCode, keyof ScheduleConfig>> = {
  invalid_cron: 'cron',
  invalid_timezone: 'timezone',
  unknown_agent: 'agent',
};

export function buildSchedule(
  name: string,
  { tenant = DEFAULT_TENANT, timezone = '', paused = false, ...rest }: ScheduleConfig,
  agents: ReadonlyMap<string, unknown>,
  limits: Limits,
): PlannedSchedule {
  try {
    return planSchedule({ ...rest, name, tenant, timezone, paused }, agents, limits);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    throw new Mistake(['schedules', name, keyAtFault[error.code] ?? 'input'], error.message, error.code);
  }
}
