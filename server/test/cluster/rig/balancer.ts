import { dial, serveTcp } from '../../support/tcp.js';

/** It is patient, because passing over a node that is merely slow would start a test's run on the wrong one. */
export const isReady = (url: string) =>
  fetch(`${url}/readyz`, { signal: AbortSignal.timeout(20_000) }).then(
    async (response) => (await response.text()) !== '' && response.ok,
    () => false,
  );

/** A TCP load balancer. A new connection goes to the first candidate that is ready, and stays there. */
export async function startBalancer(candidates: () => string[]) {
  const { port, cut } = await serveTcp(async (caller) => {
    for (const url of candidates()) {
      if (!(await isReady(url))) continue;
      if (!caller.destroyed) caller.pipe(dial(Number(new URL(url).port), caller)).pipe(caller);
      return;
    }
    caller.destroy();
  });
  return { url: `http://127.0.0.1:${port}`, cut };
}
