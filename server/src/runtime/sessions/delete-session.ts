import { SESSION_ID } from '../../loop/ids.js';
import { removeSession } from '../../store/removal.js';
import type { Drivers } from '../drivers.js';

/** With `idleMs`, only a session that has been idle for that long. */
export async function deleteSession(drivers: Drivers, tenant: string, id: string, idleMs?: number): Promise<void> {
  const { database, peers } = drivers.node;
  if (!SESSION_ID.test(id) || !(await removeSession(database, tenant, id, idleMs))) return;
  peers.announceDeletion(tenant, id);
  // A driver that finds its session gone stops its work and ends its streams.
  await drivers.find(tenant, id)?.sync();
  drivers.forget(tenant, id);
}
