// A model adapter for a made-up gateway, which speaks the probe contract of docs/conformance.md.
import { parseArgs } from 'node:util';
import { create } from '@bufbuild/protobuf';
import {
  callIdOf,
  fencedSend,
  fileOf,
  loadArtifacts,
  parts,
  rejection,
  resultText,
  serveModel,
} from 'fenceline/adapter';
import { FinishReason, ModelInfoSchema, RejectionReason, Role } from 'fenceline/proto';

const accepts = ['image/png', 'image/jpeg'];

function gateway({ url, key }) {
  return {
    info: create(ModelInfoSchema, { name: 'in-house', adapter: 'gateway', accepts }),
    send: (request, context, options) =>
      fencedSend(context, options, async (reply, transport) => {
        const body = JSON.stringify(await render(request.prompt, context));
        // This awaits the fence, and turns an error status into the right rejection.
        const response = await transport.fetch(url, {
          method: 'POST',
          headers: { authorization: `Bearer ${key}` },
          body,
        });
        await read(response, reply);
      }),
  };
}

async function render({ systemPrompt, tools, messages }, context) {
  const load = await loadArtifacts(messages, context);
  const file = (attachment) => fileOf(attachment, accepts, load).bytes.toString('base64');
  const block = ({ kind: { case: kind, value }, opaque }) => {
    if (kind === 'attachment') return { file: file(value) };
    if (kind === 'reasoning') return { reasoning: value, signature: opaque && JSON.parse(load(opaque)) };
    if (kind === 'toolCall') return { id: callIdOf(value), call: value.tool, inputJson: value.inputJson };
    if (kind === 'toolResult')
      return { id: callIdOf(value), result: resultText(value), files: value.attachments.map(file) };
    return { text: value };
  };
  return {
    system: systemPrompt,
    tools: tools.map(({ name, description, inputSchemaJson }) => ({ name, description, inputSchemaJson })),
    messages: messages.map(({ role, parts }) => ({ fromModel: role === Role.ASSISTANT, blocks: parts.map(block) })),
  };
}

// Not node:readline, which in newer Node also splits at U+2028, even inside a JSON string.
async function* linesOf({ body }) {
  let unfinished = '';
  for await (const text of body.pipeThrough(new TextDecoderStream())) {
    const lines = (unfinished + text).split('\n');
    unfinished = lines.pop();
    yield* lines;
  }
}

async function read(response, reply) {
  let text = '';
  const endText = () => {
    if (text) reply.part(parts.text(text));
    text = '';
  };
  for await (const line of linesOf(response)) {
    const event = JSON.parse(line);
    if ('text' in event) {
      text += event.text;
      reply.text(event.text);
      continue;
    }
    endText();
    const { reasoning, signature, toolCall, finish, usage, error, message } = event;
    if ('reasoning' in event) reply.part(parts.reasoning(reasoning), JSON.stringify(signature));
    if (toolCall) reply.part(parts.toolCall(toolCall.name, toolCall.inputJson, toolCall.id));
    if (finish) reply.done(FinishReason[finish.toUpperCase()], usage);
    if (error) reply.reject(rejection(RejectionReason[error.toUpperCase()] ?? RejectionReason.PROVIDER_ERROR, message));
  }
}

const { port } = parseArgs({ options: { port: { type: 'string', default: '7500' } } }).values;
const model = gateway({ url: process.env.GATEWAY_URL, key: process.env.GATEWAY_KEY });
const { url } = await serveModel(model, { port: Number(port) });
console.log(`The adapter is listening on ${url}`);
