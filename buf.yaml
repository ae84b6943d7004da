version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # RunAgent and WatchRun stream the same frames, and Send streams the contract's own chunks.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/fenceline/v1/agent.proto]
    RPC_RESPONSE_STANDARD_NAME: [proto/fenceline/v1/agent.proto, proto/fenceline/v1/model.proto]
breaking:
  use: [WIRE_JSON]
