/** The config file's shape. Its descriptions reach editors through the published JSON Schema. */
import { z } from 'zod';
import { TENANT } from '../auth/tokens.js';
import { defaultLimits } from '../limits.js';
import { stepSchema } from '../models/scripted.js';
import { NAME, NAME_RULE } from '../names.js';
import { defaultTiming } from '../timing.js';

const MAX_INT32 = 2 ** 31 - 1;

export const nameSchema = z.string().regex(NAME, `A name must be ${NAME_RULE}`);
export const modelNameSchema = z.string().regex(/^[!-~]{1,200}$/, "A model's name must be ASCII, without spaces");

const count = z.int().min(0).max(MAX_INT32);
const jsonObject = z.record(z.string(), z.unknown());
// No message quotes a value here, since a secret may have been pasted in by mistake.
const variable = z.string().regex(/^[A-Za-z_]\w*$/, 'It must be the name of an environment variable');
const httpUrl = z
  .url({ protocol: /^https?$/, error: 'It must be an http or https URL' })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'It must not hold a user name or password');
const headerName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'It is not a valid header name');
const headers = {
  headers: z.record(headerName, z.string()).optional().describe('Headers for every request. Not for secrets.'),
  headersEnv: z.record(headerName, variable).optional().describe('Headers whose values come from these variables.'),
};

const provider = {
  model: z.string().min(1).describe("The provider's name for the model."),
  apiKeyEnv: variable.optional().describe('The variable that holds the key.'),
  baseUrl: httpUrl.optional(),
  params: jsonObject.optional().describe('Fields for every request body.'),
  maxInputTokens: count.optional().describe('How much a request may hold before the history is compacted.'),
  ...headers,
};

export const modelSchema = z.discriminatedUnion('adapter', [
  z.strictObject({ adapter: z.literal('anthropic'), ...provider }),
  z.strictObject({
    adapter: z.literal('openai'),
    ...provider,
    api: z.enum(['responses', 'chat']).optional(),
    accepts: z.array(z.string()).optional().describe('The media types of the attachments that it takes.'),
  }),
  z.strictObject({
    adapter: z.literal('scripted'),
    script: z.array(stepSchema).optional(),
    maxInputTokens: provider.maxInputTokens,
  }),
  z.strictObject({
    adapter: z.literal('remote'),
    url: httpUrl.describe('The address of a ModelService.'),
    tokenEnv: variable.describe('The variable that holds the token that the adapter checks.'),
  }),
]);

export const agentSchema = z.strictObject({
  description: z.string().optional().describe('For callers who list the agents.'),
  model: z.string().min(1).optional().describe("Defaults to the server's default model."),
  systemPrompt: z.string().optional(),
  mcpServers: z.array(nameSchema).optional().describe('The MCP servers whose tools it has.'),
  permission: z.enum(['auto', 'readonly', 'ask', 'askAll']).optional(),
  approver: z.string().optional().describe('Who answers permission requests. The asking modes need one.'),
  thinking: z.enum(['auto', 'high', 'off']).optional(),
  maxSteps: count.min(1).optional(),
  params: jsonObject.optional().describe("For the model's adapter."),
  output: jsonObject.optional().describe('A JSON Schema that the answer must satisfy.'),
  tokenBudget: z.int().min(0).optional(),
  maxFailedSteps: count.optional(),
  maxRetries: count.optional(),
  maxUnknownRetries: count.optional(),
});

const toolTraits = z
  .strictObject({
    description: z.string(),
    readOnly: z.boolean(),
    idempotent: z.boolean(),
    dangerous: z.boolean(),
    risk: z.enum(['low', 'medium', 'high']),
    timeoutMs: count,
    onError: z.enum(['continue', 'stop']),
  })
  .partial();

export const mcpServerSchema = z.strictObject({
  command: z.string().min(1).optional().describe('The program to run, without a shell. Give this or url.'),
  args: z.array(z.string()).optional(),
  cwd: z.string().optional().describe("Relative to the config file's folder, which is the default."),
  env: z.record(variable, z.string()).optional().describe('Variables for the program. Not for secrets.'),
  passEnv: z.array(variable).optional().describe("The server's own variables that the program gets."),
  url: httpUrl.optional().describe('A Streamable HTTP endpoint. Give this or command.'),
  tokenEnv: variable.optional().describe('The variable that holds its bearer token.'),
  ...headers,
  prefix: z
    .string()
    .regex(/^[\w-]{0,40}$/, 'It must be up to 40 letters, digits, _ or -')
    .optional()
    .describe("Goes before each tool's name. Defaults to the server's name and two underscores."),
  only: z.array(z.string()).optional().describe('The tools to offer. Defaults to all.'),
  tools: z.record(z.string(), toolTraits).optional().describe('Overrides what the server says of its tools.'),
});

export const scheduleSchema = z.strictObject({
  agent: z.string(),
  cron: z.string().describe('Five fields, or six with seconds first.'),
  timezone: z.string().optional().describe('An IANA name. Defaults to UTC.'),
  input: z.string().describe('The prompt of each run.'),
  paused: z.boolean().optional(),
  tenant: z
    .string()
    .regex(TENANT, 'It is not a valid tenant')
    .optional()
    .describe('The tenant that owns it and its runs.'),
});

/** Zero would make no sense for these. */
const POSITIVE = ['leaseMs', 'heartbeatMs', 'firstContentMs', 'idleMs', 'mcpConnectMs', 'scheduleHistory'];

function numbers<T extends object>(defaults: T, base: z.ZodNumber): z.ZodType<Partial<T>, Partial<T>> {
  const entries = Object.entries(defaults).map(([key, value]) => [
    key,
    base
      .min(POSITIVE.includes(key) ? 1 : 0)
      .optional()
      .meta({ default: value }),
  ]);
  return z.strictObject(Object.fromEntries(entries)) as z.ZodType<Partial<T>, Partial<T>>;
}

export const configSchema = z
  .strictObject({
    $schema: z.string(),
    models: z.record(modelNameSchema, modelSchema),
    agents: z.record(nameSchema, agentSchema),
    mcpServers: z.record(nameSchema, mcpServerSchema),
    schedules: z.record(nameSchema, scheduleSchema),
    limits: numbers(defaultLimits, z.int()),
    // A longer timer would fire at once.
    timing: numbers(defaultTiming, z.int().max(MAX_INT32)),
    retentionDays: z.number().positive().describe('Deletes a session once it has been idle for this many days.'),
  })
  .partial()
  .meta({ title: 'Fenceline configuration' });

export type ModelConfig = z.input<typeof modelSchema>;
export type McpServerConfig = z.input<typeof mcpServerSchema>;
export type ScheduleConfig = z.input<typeof scheduleSchema>;

export const configJsonSchema = (): object => z.toJSONSchema(configSchema, { target: 'draft-7', io: 'input' });
