import type { Logger } from 'pino';
import { runIdOf } from '../loop/ids.js';
import { attemptFailed, attemptOutcome, runOutcome, startOf, toolOutcome } from './labels.js';
import type { Scene, Sink } from './observer.js';

const idsOf = ({ tenant, sessionId, turn }: Scene): object => ({
  tenant,
  session: sessionId,
  run: runIdOf(sessionId, turn),
});

/** At `info`, a run that goes well is one line. */
export const logSink = (logger: Logger): Sink => ({
  runFinished(scene, run) {
    const { agent, model, steps, usage, outcome } = run;
    const fields = {
      ...idsOf(scene),
      agent: agent || undefined,
      model,
      outcome: runOutcome(run),
      steps,
      inputTokens: Number(usage?.inputTokens ?? 0),
      outputTokens: Number(usage?.outputTokens ?? 0),
      durationMs: scene.atMs - startOf(run),
    };
    if (outcome.case === 'done') logger.info(fields, 'Run finished');
    else logger.warn(fields, 'Run failed');
  },
  attemptEnded(scene, { started: { requestId } }, ended) {
    const level = attemptFailed(ended) ? 'warn' : 'debug';
    if (!logger.isLevelEnabled(level)) return;
    const fields = { ...idsOf(scene), requestId, outcome: attemptOutcome(ended) };
    logger[level](fields, level === 'warn' ? 'Model request failed' : 'Model request ended');
  },
  toolFinished(scene, result, call) {
    if (!logger.isLevelEnabled('debug')) return;
    const fields = { ...idsOf(scene), call: result.callId, tool: call?.spec?.name, outcome: toolOutcome(result) };
    logger.debug(fields, 'Tool call ended');
  },
  recorded(scene, kind) {
    if (kind.case === 'runStarted') logger.debug(idsOf(scene), 'Run started');
    else if (kind.case === 'takenOver') logger.warn(idsOf(scene), 'Run taken over');
    else if (kind.case === 'abortRequested') logger.info({ ...idsOf(scene), by: kind.value.by }, 'Abort requested');
    else if (kind.case === 'permissionDecided') {
      const { callId: call, approved, by } = kind.value;
      logger.info({ ...idsOf(scene), call, approved, by }, 'Permission decided');
    }
  },
  refused: ({ code, fields }) => logger.debug({ code, limit: fields.limit }, 'Call refused'),
});
