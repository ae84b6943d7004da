import { create, createFileRegistry, fromBinary } from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema, FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { Code, createClient, createRouterTransport } from '@connectrpc/connect';
import { createAsyncIterable } from '@connectrpc/connect/protocol';
import { describe, expect, test } from 'vitest';
import { AgentService } from '#proto';
import { Health, HealthCheckResponse_ServingStatus as Status } from './gen/health/v1/health_pb.js';
import { ServerReflection } from './gen/reflection/v1/reflection_pb.js';
import { ServerReflection as AlphaReflection } from './gen/reflection/v1alpha/reflection_pb.js';
import { addHealth } from './health.js';
import { addReflection } from './reflection.js';

let ready = true;
const transport = createRouterTransport((router) => {
  addHealth(router.service(AgentService, {}), () => ready);
  addReflection(router);
});

test('health follows readiness, for the server and each service', async () => {
  const health = createClient(Health, transport);
  const call = new AbortController();
  const changes = health.watch({}, { signal: call.signal })[Symbol.asyncIterator]();
  expect((await changes.next()).value.status).toBe(Status.SERVING);
  expect(Object.keys((await health.list({})).statuses)).toEqual(['', AgentService.typeName]);
  ready = false;
  expect((await health.check({ service: AgentService.typeName })).status).toBe(Status.NOT_SERVING);
  expect((await changes.next()).value.status).toBe(Status.NOT_SERVING);
  call.abort();
  await expect(health.check({ service: 'other' })).rejects.toMatchObject({ code: Code.NotFound });
});

describe.each([ServerReflection, AlphaReflection])('$typeName', (service) => {
  async function ask(kind, value) {
    const requests = createAsyncIterable([{ messageRequest: { case: kind, value } }]);
    for await (const response of createClient(service, transport).serverReflectionInfo(requests)) {
      return response.messageResponse.value;
    }
  }

  test('lists the services', async () => {
    const names = [AgentService, Health, ServerReflection, AlphaReflection].map(({ typeName }) => typeName);
    expect((await ask('listServices', '')).service.map(({ name }) => name)).toEqual(names);
  });

  test.each([
    ['fileByFilename', 'fenceline/v1/agent.proto'],
    ['fileContainingSymbol', 'fenceline.v1.AgentService.RunAgent'],
    ['fileContainingSymbol', 'fenceline.v1.IfBusy'],
  ])('answers %s %s with the file, then all that it imports', async (kind, value) => {
    const files = (await ask(kind, value)).fileDescriptorProto.map((b) => fromBinary(FileDescriptorProtoSchema, b));
    expect(files[0].name).toBe('fenceline/v1/agent.proto');
    const registry = createFileRegistry(create(FileDescriptorSetSchema, { file: files.toReversed() }));
    expect(registry.getService(AgentService.typeName).methods).toHaveLength(AgentService.methods.length);
  });

  test.each(['fenceline.v1.AgentService.Nothing', 'fenceline.log.v1.Record', ''])('does not know %j', async (name) => {
    expect(await ask('fileContainingSymbol', name)).toMatchObject({ errorCode: Code.NotFound });
  });
});
