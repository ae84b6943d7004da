import {
  createFileRegistry,
  type DescFile,
  type DescService,
  type FileRegistry,
  type MessageInitShape,
  toBinary,
} from '@bufbuild/protobuf';
import { FileDescriptorProtoSchema } from '@bufbuild/protobuf/wkt';
import { Code, type ConnectRouter, type ConnectRouterOptions } from '@connectrpc/connect';
import {
  ServerReflection,
  type ServerReflectionRequest,
  type ServerReflectionResponseSchema,
} from './gen/reflection/v1/reflection_pb.js';
import { ServerReflection as AlphaReflection } from './gen/reflection/v1alpha/reflection_pb.js';

type Response = MessageInitShape<typeof ServerReflectionResponseSchema>;
type Answer = Response['messageResponse'];

/** Describes the router's services, so that tools such as grpcurl need no protos. Add it last. */
export function addReflection(router: ConnectRouter, options?: ConnectRouterOptions): void {
  const services = new Set([...router.handlers.map(({ service }) => service), ServerReflection, AlphaReflection]);
  const files = new Map([...services].flatMap(({ file }) => withImports(file)).map(({ proto }) => [proto.name, proto]));
  const registry = createFileRegistry({ $typeName: 'google.protobuf.FileDescriptorSet', file: [...files.values()] });
  async function* reflect(requests: AsyncIterable<ServerReflectionRequest>): AsyncIterable<Response> {
    for await (const { host, messageRequest } of requests) {
      const messageResponse = answer(messageRequest, services, registry);
      yield { validHost: host, originalRequest: { host, messageRequest }, messageResponse };
    }
  }
  // The two versions differ only in name.
  for (const service of [ServerReflection, AlphaReflection as DescService as typeof ServerReflection]) {
    router.rpc(service.method.serverReflectionInfo, reflect, options);
  }
}

function answer(
  request: ServerReflectionRequest['messageRequest'],
  services: Iterable<DescService>,
  registry: FileRegistry,
): Answer {
  switch (request.case) {
    case 'listServices':
      return { case: 'listServicesResponse', value: { service: [...services].map((s) => ({ name: s.typeName })) } };
    case 'fileByFilename':
      return describe(registry.getFile(request.value));
    case 'fileContainingSymbol':
      return describe(fileOf(request.value, registry));
    case 'allExtensionNumbersOfType':
      if (!registry.getMessage(request.value)) return NOT_FOUND;
      return { case: 'allExtensionNumbersResponse', value: { baseTypeName: request.value } };
    default:
      return NOT_FOUND;
  }
}

const NOT_FOUND: Answer = { case: 'errorResponse', value: { errorCode: Code.NotFound, errorMessage: 'Not found' } };

function describe(file: DescFile | undefined): Answer {
  if (!file) return NOT_FOUND;
  const files = [...new Set(withImports(file))].reverse();
  const fileDescriptorProto = files.map(({ proto }) => toBinary(FileDescriptorProtoSchema, proto));
  return { case: 'fileDescriptorResponse', value: { fileDescriptorProto } };
}

/** The registry knows types and services, but not their methods and fields. */
function fileOf(symbol: string, registry: FileRegistry): DescFile | undefined {
  const dot = symbol.lastIndexOf('.');
  const parent = registry.get(symbol.slice(0, dot));
  const members = parent?.kind === 'service' ? parent.methods : parent?.kind === 'message' ? parent.fields : [];
  return members.some(({ name }) => name === symbol.slice(dot + 1)) ? parent?.file : registry.get(symbol)?.file;
}

/** Imports come before the files that need them. */
const withImports = (file: DescFile): DescFile[] => [...file.dependencies.flatMap(withImports), file];
