import { randomUUID } from 'node:crypto';
import type { Surroundings } from '../loop/surroundings.js';
import { validate } from '../tools/schema.js';
import type { Driver } from './driver.js';
import { grantHash, grantToken } from './effects/grant.js';

export const surroundingsOf = (driver: Driver, nowMs: number, faulted: boolean): Surroundings => ({
  nowMs,
  faulted,
  random: Math.random,
  mayStartWork: !driver.node.draining,
  hasExecutor: (turn, executorId) => driver.audience.hasExecutor(turn, executorId),
  hasCallerKey: (turn) => driver.audience.callerKey(turn) !== undefined,
  hasHostAgent: (name) => driver.node.catalog.agents.has(name),
  validate: (schemaJson, json) => validate(schemaJson, json, driver.log.tenant),
  render: (state, summarizes) => driver.renderer.render(state, summarizes),
  newRequestId: randomUUID,
  grantSha256: (requestId, kind) => grantHash(grantToken(driver.log, requestId, kind)),
  interrupt: () => driver.effects.interrupt(),
});
