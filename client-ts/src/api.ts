/** What both entry points export. */
export { Agent, type AgentOptions, type AttachOptions, type RunOptions } from './agent.js';
export {
  type ArtifactRef,
  type Attachment,
  type InlineAttachment,
  type Prompt,
  type StoredAttachment,
  withAttachments,
} from './attachments.js';
export type { ConnectionOptions } from './connection/connection.js';
export { connect, type ServerOptions, type Services } from './connection/services.js';
export { ConfigError, FencelineError } from './errors.js';
export type { AgentEvent, Risk, RunFailure, StopReason, ToolFailure, Usage } from './events.js';
export type { Message, Part, SessionMessage } from './messages.js';
export type { Decision, Permission, PermissionContext, PermissionHandler, PermissionRequest } from './permission.js';
export type { RunResult } from './run/result.js';
export type { RunStream } from './run/run-stream.js';
export type { JsonSchema, Schema } from './schema.js';
export { createSession, Session, type SessionOptions, type TurnOptions } from './session.js';
export { deleteSession, listSessions, type SessionInfo } from './sessions.js';
export type { AgentSettings } from './settings.js';
export { type Tool, type ToolContext, type ToolOptions, tool } from './tool.js';
