import type { Provider, WatchRunRequest } from '#proto';
import { attachExecutor } from '../../loop/inputs.js';
import type { Driver } from '../driver.js';
import type { Drivers } from '../drivers.js';
import type { Caller } from '../node.js';
import { checkIdLength } from '../requests/check-fields.js';
import { RunStream } from '../streams/run-stream.js';
import { locateRun, withRun } from './locate-run.js';

export interface StreamRequest {
  readonly turn: number;
  readonly after: string;
  readonly executorId: string;
  readonly reconnecting: boolean;
  readonly provider?: Provider;
}

/** The caller closes the stream. */
export async function watchRun(drivers: Drivers, caller: Caller, request: WatchRunRequest): Promise<RunStream> {
  checkIdLength(request.executorId, 'executor_id');
  return withRun(drivers, caller, request.runId, async (driver, turn) => {
    await driver.sync();
    return openStream(driver, caller, { ...request, turn });
  });
}

/** The driver's view must be fresh, or a cursor from another node could lie ahead of it. */
export async function openStream(driver: Driver, { left }: Caller, request: StreamRequest): Promise<RunStream> {
  const { turn, after, executorId, reconnecting, provider } = request;
  const { run, firstSeq, lastSeq } = await locateRun(driver, turn);
  // A key for another provider is refused here, before it can fail the run.
  if (provider?.apiKey && !lastSeq) await driver.node.catalog.model(driver.log.tenant, run.model, provider);
  const stream = new RunStream(driver, { turn, after, executorId, provider, firstSeq, lastSeq });
  if (lastSeq || (!executorId && !provider?.apiKey)) return stream;
  try {
    // A node that was frozen reads requests whose callers died long ago. They must not displace a living executor.
    await driver.submit((state) =>
      executorId && !left?.aborted ? attachExecutor(state, turn, executorId, reconnecting) : [],
    );
    return stream;
  } catch (error) {
    stream.close();
    throw error;
  }
}
