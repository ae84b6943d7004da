import type { ServiceImpl } from '@connectrpc/connect';
import type { ScheduleService } from '#proto';
import type { Schedules } from '../schedules/schedules.js';
import { callerOf } from './auth.js';

export const scheduleService = (schedules: Schedules): ServiceImpl<typeof ScheduleService> => ({
  putSchedule: async ({ schedule }, context) => ({ schedule: await schedules.put(callerOf(context).tenant, schedule) }),
  getSchedule: (request, context) => schedules.get(callerOf(context).tenant, request),
  listSchedules: (request, context) => schedules.list(callerOf(context).tenant, request),
  async deleteSchedule({ name }, context) {
    await schedules.delete(callerOf(context).tenant, name);
    return {};
  },
  triggerSchedule: async (request, context) => ({
    occurrence: await schedules.trigger(callerOf(context).tenant, request),
  }),
});
