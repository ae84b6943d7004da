import { create } from '@bufbuild/protobuf';
import { type Pin, QueuedRunSchema } from '#log';
import { IfBusy, type Part, type RunAgentRequest } from '#proto';
import { quote, Refusal } from '../../errors.js';
import { checkLimit, type Limits } from '../../limits.js';
import { refuseIfBusy, requestRun } from '../../loop/inputs.js';
import { partOf, refsIn, textOf } from '../../loop/messages.js';
import type { SessionState } from '../../loop/state.js';
import type { RequestIdentity } from '../../store/append.js';
import { findRequest } from '../../store/runs.js';
import type { Driver, InputOptions } from '../driver.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { byRef, storeUploads, type Uploads } from '../requests/attachments.js';
import { checkEnum, checkIdLength, checkMetadata } from '../requests/check-fields.js';
import { resolvePin } from '../requests/pin.js';
import { sessionNotFound } from '../session-log.js';
import { checkSessionId, newSessionId, shortHash } from '../sessions/session-ids.js';
import { RunStream } from '../streams/run-stream.js';
import { openStream } from './watch-run.js';

interface Start {
  readonly caller: Caller;
  readonly request: RunAgentRequest;
  readonly input: Part[];
  readonly uploads: Uploads;
  readonly identity?: RequestIdentity;
  readonly commit?: InputOptions['commit'];
}

/** Thrown by an input that was prepared for a turn which another request then took. */
const OVERTAKEN = new Error('Another request took the turn');

/** Settles once a session's latest request on this node has started its run, or failed to. */
const lastStarts = new WeakMap<Driver, Promise<void>>();
const ignore = (): void => {};

/** Records a run, or finds the one that the request started before, and streams it. The caller closes the stream. */
export async function startRun(
  drivers: Drivers,
  caller: Caller,
  request: RunAgentRequest,
  commit?: InputOptions['commit'],
): Promise<RunStream> {
  const { limits } = drivers.node;
  const { requestId, sessionId } = request;
  checkIdLength(requestId, 'request_id');
  checkIdLength(request.executorId, 'executor_id');
  checkEnum(IfBusy, request.ifBusy, 'if_busy');
  checkMetadata(limits, request.metadata);
  const uploads: Uploads = [];
  const input = checkInput(limits, uploads, request);
  const digest = (): string =>
    shortHash(JSON.stringify([request.agent, textOf(input), refsIn(input).map(({ sha256 }) => sha256)]));
  const identity = requestId ? { key: shortHash(requestId), digest: digest() } : undefined;
  const id = sessionId ? checkSessionId(sessionId) : newSessionId(caller.tenant, 'run', requestId);
  const start = { caller, request, input, uploads, identity, commit };
  return drivers.use(caller.tenant, id, (driver) => {
    // A new session is assumed to be new; if this is a retry, its first commit says otherwise.
    if (!sessionId) return takeTurn(driver, start);
    // In order of arrival. Racing for each turn would cost a burst of requests the square of their number.
    const starting = (lastStarts.get(driver) ?? Promise.resolve())
      .then(() => driver.sync())
      .then(() => takeTurn(driver, start));
    lastStarts.set(driver, starting.then(ignore, ignore));
    return starting;
  });
}

async function takeTurn(driver: Driver, start: Start): Promise<RunStream> {
  for (;;) {
    const stream = await tryStart(driver, start);
    if (stream) return stream;
  }
}

async function tryStart(driver: Driver, start: Start): Promise<RunStream | undefined> {
  const { log, node } = driver;
  const { caller, request, input, identity, commit } = start;
  const { executorId, provider, ifBusy, metadata } = request;
  const { state: seen, key } = log;
  if (request.sessionId && !log.exists) throw sessionNotFound(log.id);
  const earlier = identity && seen.turns > 0 ? await findRequest(node.database, key, identity.key) : undefined;
  if (earlier) {
    if (earlier.digest !== identity?.digest) {
      throw new Refusal('request_id_reused', `The request_id ${quote(request.requestId)} came with other input before`);
    }
    await driver.sync();
    return openStream(driver, caller, { turn: earlier.turn, executorId, provider, reconnecting: false, after: '' });
  }

  if (caller.session && request.agent && request.agent !== latestPin(seen)?.agent) {
    throw new Refusal('forbidden', "A token of scope SESSION cannot change the session's agent");
  }
  const { pin, overrides } = await resolvePin(node, caller.tenant, latestPin(seen), request);
  checkAccepted(pin, input);
  refuseIfBusy(seen, log.id, ifBusy);
  if (ifBusy === IfBusy.QUEUE) checkLimit(node.limits, 'queuedRuns', seen.queue.length + 1, "The session's queue");
  await storeUploads(node.database, caller.tenant, start.uploads, caller.session?.key);
  const run = create(QueuedRunSchema, {
    pin,
    input,
    request: { requestedAtMs: Date.now(), executorId, callerKey: Boolean(provider?.apiKey), overrides },
  });
  // The stream comes first, so that the commit which starts the run can count on its key.
  const stream = new RunStream(driver, { turn: seen.turns + 1, executorId, provider, firstSeq: seen.head + 1 });
  // What a commit hook throws refuses the run; it is no fault of the session.
  let failure: unknown;
  const refuse = (error: unknown): false => {
    failure = error;
    return false;
  };
  try {
    await driver.submit(
      (state) => {
        if (failure) throw failure;
        if (log.key !== key || state.turns !== seen.turns) throw OVERTAKEN;
        return requestRun(state, { sessionId: log.id, run, ifBusy, by: caller.tokenId });
      },
      { request: identity, metadata, commit: commit && ((append) => commit(append).catch(refuse)) },
    );
    return stream;
  } catch (error) {
    stream.close();
    if (error === OVERTAKEN) return undefined;
    throw error;
  }
}

/** Settings left out are those of the turn ahead, even one that has not started. */
const latestPin = ({ queue, pin }: SessionState): Pin | undefined => queue.at(-1)?.run.pin ?? pin;

function checkInput(limits: Limits, uploads: Uploads, { prompt, parts }: RunAgentRequest): Part[] {
  checkLimit(limits, 'attachmentsPerMessage', parts.length, 'The number of parts');
  const input = [partOf({ case: 'text', value: prompt }), ...parts].flatMap(({ kind }): Part[] => {
    if (kind.case === 'attachment') return [partOf({ case: 'attachment', value: byRef(limits, uploads, kind.value) })];
    if (kind.case !== 'text') throw new Refusal('invalid_request', 'parts can hold only text and attachments');
    return /\S/.test(kind.value) ? [partOf({ case: 'text', value: kind.value.toWellFormed() })] : [];
  });
  if (input.length === 0) throw new Refusal('empty_prompt', 'The prompt is empty');
  return input;
}

function checkAccepted({ model, settings }: Pin, input: readonly Part[]): void {
  const accepts = model?.accepts ?? [];
  const refused = refsIn(input).find(({ mediaType }) => !accepts.includes(mediaType));
  if (!refused) return;
  const takes = accepts.length > 0 ? `it takes ${accepts.join(', ')}` : 'it takes only text';
  throw new Refusal('content_unsupported', `The model ${settings?.model} cannot take ${refused.mediaType}; ${takes}`);
}
