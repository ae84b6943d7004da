import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the ports that a system hands to `listen(0)` and to outgoing connections. */
const [FIRST, LAST] = [20_000, 32_767];

/**
 * A loopback port that nothing else takes while this process lives, even when no server is on it: before a start,
 * between restarts, or as an address that must refuse. A UDP socket of the same number is the lock among test processes.
 */
export async function reservePort(): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST, LAST);
    const lock = createSocket('udp4').unref();
    try {
      await once(lock.bind(port, '127.0.0.1'), 'listening');
      const probe = createServer().listen(port, '127.0.0.1');
      await once(probe, 'listening');
      await once(probe.close(), 'close');
      return port;
    } catch (error) {
      lock.close();
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    }
  }
}
