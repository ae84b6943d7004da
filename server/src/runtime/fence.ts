import type { SessionState } from '../loop/state.js';
import type { Driver } from './driver.js';

/** Asks Postgres whether work that this node has open may still leave. Waits out an outage. */
export async function passesFence(driver: Driver, isOpenIn: (state: SessionState) => boolean): Promise<boolean> {
  const head = await driver.node.readHead(driver.log.key);
  if (!isOpenIn(driver.log.state)) return false;
  // A takeover and an abort are both entries, so an unmoved head rules them out.
  if (head === undefined || head > driver.log.state.head) await driver.sync();
  return isOpenIn(driver.log.state) && !driver.log.state.run?.aborting;
}
