import { createHash } from 'node:crypto';

export type Dialect = 'anthropic' | 'responses' | 'chat';

/** How the provider signs reasoning, so that it can tell whether a block came back unchanged. */
export const sign = (thinking: string) => createHash('sha256').update(thinking).digest('base64');

class Invalid extends Error {}

function need(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Invalid(problem);
}

const NAME = /^[\w-]{1,64}$/;
const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);
const blocksOf = ({ content }) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);

/** Why the real API would answer 400 to this request body, or undefined if it would take it. */
export function historyProblem(dialect: Dialect, body): string | undefined {
  try {
    need(typeof body?.model === 'string', 'model: Field required');
    need(!/(?<!\\)(\\\\)*\\ud[89a-f]/.test(JSON.stringify(body)), 'The request body holds a lone surrogate');
    ({ anthropic, responses, chat })[dialect](body);
    return undefined;
  } catch (error) {
    return error instanceof Invalid ? error.message : `The request is malformed: ${error}`;
  }
}

function checkTools(tools: { name: string; schema }[]) {
  need(new Set(tools.map((tool) => tool.name)).size === tools.length, 'tools: Tool names must be unique');
  for (const { name, schema } of tools) {
    need(NAME.test(name), `tools: invalid name ${name}`);
    need(schema?.type === 'object', `tools: the schema of ${name} must be of type object`);
  }
}

function anthropic(body) {
  need(Number.isInteger(body.max_tokens), 'max_tokens: Field required');
  need(!['temperature', 'top_p', 'top_k'].some((name) => name in body), 'temperature: sampling is not supported');
  need(body.tools?.length || !body.tool_choice, 'tool_choice: may only be given with tools');
  if (body.thinking?.type === 'enabled') {
    const budget = body.thinking.budget_tokens;
    need(budget >= 1024 && budget < body.max_tokens, 'thinking.budget_tokens: must be from 1024 and below max_tokens');
  }
  checkTools(
    (body.tools ?? []).filter((tool) => !tool.type).map(({ name, input_schema }) => ({ name, schema: input_schema })),
  );
  need(body.messages[0]?.role === 'user', 'messages: the first message must use the user role');

  const ids = new Set();
  const hosted = new Set();
  let open: string[] = [];
  body.messages.forEach((message, index) => {
    const at = `messages.${index}`;
    const blocks = blocksOf(message);
    need(['user', 'assistant'].includes(message.role), `${at}: unexpected role`);
    need(blocks.length > 0, `${at}: all messages must have non-empty content`);
    const leading = blocks.slice(0, open.length).map((block) => block.tool_use_id);
    const missing = open.filter((id) => message.role !== 'user' || !leading.includes(id));
    need(
      missing.length === 0,
      `${at}: tool_use ids were found without tool_result blocks immediately after: ${missing}`,
    );
    need(
      !blocks.slice(open.length).some((block) => block.type === 'tool_result'),
      `${at}: unexpected tool_use_id in tool_result`,
    );
    need(!/thinking/.test(blocks.at(-1).type), `${at}: the final block in an assistant message cannot be thinking`);
    open = [];
    for (const block of blocks) {
      anthropicBlock(block, message.role, at);
      if (block.type === 'tool_use') {
        need(!ids.has(block.id), `${at}: tool_use ids must be unique`);
        ids.add(block.id);
        open.push(block.id);
      } else if (block.type === 'server_tool_use') hosted.add(block.id);
      else if (/._tool_result$/.test(block.type))
        need(hosted.delete(block.tool_use_id), `${at}: no such server_tool_use`);
      else if (message.role === 'user' && block.type !== 'tool_result') {
        need(hosted.size === 0, `${at}: server_tool_use was found without a corresponding result`);
      }
    }
  });
  need(open.length === 0, `messages: tool_use ids were found without tool_result blocks immediately after: ${open}`);
}

function anthropicBlock(block, role: string, at: string) {
  if (block.type === 'text') need(block.text.trim(), `${at}: text content blocks must contain non-whitespace text`);
  else if (block.type === 'tool_result') {
    for (const inner of block.content ? blocksOf(block) : []) anthropicBlock(inner, role, at);
  } else if (block.type === 'image' || block.type === 'document') {
    const types = block.type === 'image' ? /^image\/(png|jpeg|gif|webp)$/ : /^(application\/pdf|text\/plain)$/;
    need(role === 'user' && types.test(block.source.media_type) && block.source.data, `${at}: invalid ${block.type}`);
  } else need(role === 'assistant', `${at}: ${block.type} blocks belong to the assistant`);
  if (block.type === 'thinking')
    need(block.signature === sign(block.thinking), `${at}: Invalid signature in thinking block`);
  if (block.type === 'tool_use') {
    need(NAME.test(block.id) && NAME.test(block.name), `${at}: tool_use.id and name must match ${NAME}`);
    need(isObject(block.input), `${at}: tool_use.input must be an object`);
  }
}

function responses(body) {
  checkTools(
    (body.tools ?? [])
      .filter((tool) => tool.type === 'function')
      .map(({ name, parameters }) => ({ name, schema: parameters })),
  );
  need(body.input.length > 0, 'input: must not be empty');
  const open = new Set();
  body.input.forEach((item, index) => {
    if (item.type === 'function_call') {
      need(NAME.test(item.call_id) && NAME.test(item.name), `input[${index}]: invalid call_id or name`);
      need(typeof item.arguments === 'string' && !open.has(item.call_id), `input[${index}]: invalid function_call`);
      open.add(item.call_id);
    } else if (item.type === 'function_call_output') {
      need(open.delete(item.call_id), `No tool call found for function call output with call_id ${item.call_id}`);
      need(typeof item.output === 'string' || Array.isArray(item.output), `input[${index}].output: invalid type`);
    } else if (item.type === 'reasoning') {
      const summary = item.summary.map((part) => part.text).join('');
      need(item.encrypted_content === sign(summary), `The encrypted content for item ${item.id} could not be verified`);
      const next = body.input[index + 1];
      const followed = next && next.role !== 'user' && next.type !== 'function_call_output';
      need(followed, `Item ${item.id} of type 'reasoning' was provided without its required following item`);
    } else if (Array.isArray(item.content)) {
      const types = item.role === 'assistant' ? /^(output_text|refusal)$/ : /^input_(text|image|file)$/;
      need(
        item.content.every((part) => types.test(part.type)),
        `input[${index}].content: invalid type for ${item.role}`,
      );
    }
  });
  need(open.size === 0, `No tool output found for function call ${[...open]}`);
}

function chat(body) {
  need(body.tools === undefined || body.tools.length > 0, 'tools: must not be empty');
  need(body.tools || !body.tool_choice, 'tool_choice: is only allowed when tools are specified');
  checkTools((body.tools ?? []).map(({ function: { name, parameters } }) => ({ name, schema: parameters })));
  need(body.messages.length > 0, 'messages: must not be empty');
  const open = new Set();
  const unanswered = () => `An assistant message with tool_calls must be followed by tool messages for: ${[...open]}`;
  body.messages.forEach((message, index) => {
    if (message.role === 'tool') {
      need(open.delete(message.tool_call_id), `messages[${index}]: a tool message must answer a preceding tool call`);
      need(typeof message.content === 'string', `messages[${index}]: a tool message holds only text`);
      return;
    }
    need(open.size === 0, unanswered());
    need(message.content?.length || message.tool_calls?.length, `messages[${index}]: content is required`);
    for (const { id, function: call } of message.tool_calls ?? []) {
      need(NAME.test(id) && NAME.test(call.name) && !open.has(id), `messages[${index}]: invalid tool call id or name`);
      need(isObject(JSON.parse(call.arguments)), `messages[${index}]: arguments must hold an object`);
      open.add(id);
    }
    for (const detail of message.reasoning_details ?? []) {
      need(detail.signature === sign(detail.text), `messages[${index}]: invalid reasoning signature`);
    }
  });
  need(open.size === 0, unanswered());
}
