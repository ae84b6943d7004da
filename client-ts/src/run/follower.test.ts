import { Code, ConnectError, createRouterTransport } from '@connectrpc/connect';
import { expect, test } from 'vitest';
import { AgentService } from '../gen/fenceline/v1/agent_pb.js';
import { Agent } from '../node.js';

test('a stream that is accepted and then always breaks is one outage, which ends', async () => {
  const transport = createRouterTransport((router) =>
    router.rpc(AgentService.method.watchRun, async function* ({ runId }) {
      yield { kind: { case: 'accepted', value: { runId } } };
      throw new ConnectError('The log cannot be read', Code.Unavailable);
    }),
  );
  const stream = new Agent({ transport, reconnectTimeoutMs: 100 }).watch('run');
  await expect(stream.result()).rejects.toMatchObject({ code: 'unreachable', runId: 'run' });
});
