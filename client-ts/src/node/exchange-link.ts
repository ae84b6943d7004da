import type { Link } from '../connection/link.js';
import type { Address } from '../connection/platform.js';
import { isTransient } from '../errors.js';
import { Exchange } from './exchange.js';

const probeIntervalMs = 10_000;

/** By url and token, for the whole process. */
const exchanges = new Map<string, Exchange>();
/** The urls where Exchange has failed, and when to try it again. */
const nextProbes = new Map<string, number>();

/** Sends calls on the shared Exchange stream. Where that fails they go the plain way, until a probe gets through. */
export function exchangeLink(address: Address, plain: Link): Link {
  const { url, token = '' } = address;
  const key = `${url} ${token}`;

  function start(): Exchange {
    const exchange = new Exchange(address, {
      opened: () => nextProbes.delete(url),
      closed(error, wasOpen) {
        exchanges.delete(key);
        // An outage that breaks an open stream, or a bad token, says nothing against Exchange itself.
        const unusable = wasOpen ? !isTransient(error) : error.code !== 'unavailable';
        if (unusable && error.code !== 'unauthenticated') nextProbes.set(url, performance.now() + probeIntervalMs);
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
