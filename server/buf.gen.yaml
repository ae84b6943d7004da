# gRPC's standard health and reflection services, from the protos that gRPC's own packages ship.
version: v2
clean: true
inputs:
  - directory: node_modules/grpc-health-check/proto
  - directory: node_modules/@grpc/reflection/build/proto/grpc
plugins:
  - local: protoc-gen-es
    out: server/src/rpc/standard/gen
    opt: [target=ts, import_extension=js]
