import type { SessionState } from '../../loop/state.js';
import type { Driver } from '../driver.js';

/** Asks Postgres whether work that this node has open may still leave. Waits out an outage. */
export async function passesFence(driver: Driver, isOpenIn: (state: SessionState) => boolean): Promise<boolean> {
  const { log, node } = driver;
  const latest = log.recentEntry(log.state.head);
  // A commit's guard is the same question, and an answer that has only just arrived is as good as a new one.
  if (!latest || !node.appender.hasJustCommitted(latest)) {
    const head = await node.readHead(log.key);
    if (!isOpenIn(log.state)) return false;
    // A takeover and an abort are both entries, so an unmoved head rules them out.
    if (head === undefined || head > log.state.head) await driver.sync();
  }
  return isOpenIn(log.state) && !log.state.run?.aborting;
}
