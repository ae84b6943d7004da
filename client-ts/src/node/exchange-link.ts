import type { Link } from '../connection/link.js';
import type { Address } from '../connection/platform.js';
import { isTransient } from '../errors.js';
import { Exchange } from './exchange.js';

const probeIntervalMs = 10_000;
const quickFailureMs = 1000;

/** By url and token, for the whole process. */
const exchanges = new Map<string, Exchange>();
/** The urls where Exchange has worked. */
const proven = new Set<string>();
/** The urls where it is out of use, and when to try it again. */
const nextProbes = new Map<string, number>();

/** Sends calls on the shared Exchange stream. Where that fails they go the plain way, until a probe gets through. */
export function exchangeLink(address: Address, plain: Link): Link {
  const { url, token = '' } = address;
  const key = `${url} ${token}`;

  function start(): Exchange {
    const startedAt = performance.now();
    const exchange = new Exchange(address, {
      opened() {
        proven.add(url);
        nextProbes.delete(url);
      },
      closed(error, wasOpen) {
        exchanges.delete(key);
        // An outage or a bad token says nothing against Exchange: after a restart, runs should come back to it.
        const outage =
          isTransient(error) && (wasOpen || (proven.has(url) && performance.now() - startedAt < quickFailureMs));
        if (!outage && error.code !== 'unauthenticated') nextProbes.set(url, performance.now() + probeIntervalMs);
      },
    });
    exchanges.set(key, exchange);
    return exchange;
  }

  return {
    send(call, sink, patienceMs) {
      const nextProbe = nextProbes.get(url);
      const exchange = exchanges.get(key) ?? (performance.now() >= (nextProbe ?? 0) ? start() : undefined);
      if (exchange && (exchange.open || nextProbe === undefined)) return exchange.send(call, sink, patienceMs, plain);
      return plain.send(call, sink, patienceMs);
    },
  };
}
