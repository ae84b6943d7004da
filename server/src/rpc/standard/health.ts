import { setTimeout as sleep } from 'node:timers/promises';
import { Code, ConnectError, type ConnectRouter, type ServiceImpl } from '@connectrpc/connect';
import { quote } from '../../errors.js';
import { Health, HealthCheckResponse_ServingStatus as Status } from './gen/health/v1/health_pb.js';

const WATCH_INTERVAL_MS = 1_000;

/** gRPC's health protocol: the server as a whole, and each of the router's services, is serving while `isReady`. */
export function addHealth(router: ConnectRouter, isReady: () => boolean | Promise<boolean>): void {
  const names = new Set(['', ...router.handlers.map(({ service }) => service.typeName)]);
  const statusOf = async (name: string): Promise<Status> => {
    if (!names.has(name)) return Status.SERVICE_UNKNOWN;
    return (await isReady()) ? Status.SERVING : Status.NOT_SERVING;
  };
  const health: ServiceImpl<typeof Health> = {
    async check({ service }) {
      if (!names.has(service)) throw new ConnectError(`There is no service ${quote(service)}`, Code.NotFound);
      return { status: await statusOf(service) };
    },
    async list() {
      const status = await statusOf('');
      return { statuses: Object.fromEntries([...names].map((name) => [name, { status }])) };
    },
    async *watch({ service }, { signal }) {
      for (let last: Status | undefined; ; await sleep(WATCH_INTERVAL_MS, undefined, { signal })) {
        const status = await statusOf(service);
        if (status !== last) yield { status };
        last = status;
      }
    },
  };
  // No token is needed here, so no large request is read.
  router.service(Health, health, { readMaxBytes: 1024 });
}
