/** The generated protocol: every message, enum and service of `fenceline.v1`. */
export * from './gen/fenceline/v1/agent_pb.js';
export * from './gen/fenceline/v1/artifact_pb.js';
export * from './gen/fenceline/v1/content_pb.js';
export * from './gen/fenceline/v1/error_pb.js';
export * from './gen/fenceline/v1/event_pb.js';
export * from './gen/fenceline/v1/host_pb.js';
export * from './gen/fenceline/v1/model_context_pb.js';
export * from './gen/fenceline/v1/model_info_pb.js';
export * from './gen/fenceline/v1/model_pb.js';
export * from './gen/fenceline/v1/run_pb.js';
export * from './gen/fenceline/v1/schedule_pb.js';
export * from './gen/fenceline/v1/session_pb.js';
export * from './gen/fenceline/v1/settings_pb.js';
export { addPiece, messagePieces } from './pieces.js';
