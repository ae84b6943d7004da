// A model that answers at once, in Anthropic's dialect or as Chat Completions. It shares the cores
// with the contender, so it searches requests instead of parsing them, and reuses its answers.
import { createServer } from 'node:http';
import { nowMs, planIn, TOOL, wordsOf } from './job.mjs';

const CALL_ID = 'turn-';
const sse = (data) => `${data.type ? `event: ${data.type}\n` : ''}data: ${JSON.stringify(data)}\n\n`;

const anthropic = {
  open: (id) =>
    sse({
      type: 'message_start',
      message: {
        id,
        type: 'message',
        role: 'assistant',
        model: 'bench',
        content: [],
        usage: { input_tokens: 10, output_tokens: 0 },
      },
    }) + sse({ type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } }),
  delta: (text) => sse({ type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } }),
  close: (call) =>
    [
      { type: 'content_block_stop', index: 0 },
      ...(call
        ? [
            {
              type: 'content_block_start',
              index: 1,
              content_block: { type: 'tool_use', id: call.id, name: TOOL.name, input: {} },
            },
            { type: 'content_block_delta', index: 1, delta: { type: 'input_json_delta', partial_json: call.input } },
            { type: 'content_block_stop', index: 1 },
          ]
        : []),
      {
        type: 'message_delta',
        delta: { stop_reason: call ? 'tool_use' : 'end_turn', stop_sequence: null },
        usage: { output_tokens: 20 },
      },
      { type: 'message_stop' },
    ]
      .map(sse)
      .join(''),
};

const choice = (delta, finish_reason = null) => sse({ choices: [{ index: 0, delta, finish_reason }] });
const chat = {
  open: () => choice({ role: 'assistant' }),
  delta: (content) => choice({ content }),
  close(call) {
    const calls = call && [
      { index: 0, id: call.id, type: 'function', function: { name: TOOL.name, arguments: call.input } },
    ];
    const usage = sse({ choices: [], usage: { prompt_tokens: 10, completion_tokens: 20 } });
    return `${choice({ tool_calls: calls }, call ? 'tool_calls' : 'stop')}${usage}data: [DONE]\n\n`;
  },
};

const answers = new Map();

function answerFor(dialect, step, { steps, deltas }) {
  const call = step < steps ? { id: `${CALL_ID}${step}`, input: JSON.stringify({ page: step }) } : undefined;
  const key = `${dialect === chat} ${deltas} ${call?.id}`;
  if (!answers.has(key)) {
    const events = [...wordsOf(deltas).map(dialect.delta), dialect.close(call)];
    answers.set(key, { events, whole: events.join('') });
  }
  return answers.get(key);
}

/** When each step of each run arrived. */
const arrivals = new Map();
const counts = { requests: 0, repeats: 0 };

function respond(request, body, response) {
  const planAt = body.indexOf('<plan ');
  const plan = planIn(body.toString('latin1', planAt, planAt + 100));
  const idAt = body.lastIndexOf(`"${CALL_ID}`) + 1;
  const step = idAt ? Number.parseInt(body.toString('latin1', idAt + CALL_ID.length, idAt + 16), 10) + 1 : 1;
  if (step === 1 && !arrivals.has(plan.id)) arrivals.set(plan.id, []);
  counts.requests++;
  if (arrivals.get(plan.id).push(nowMs()) !== step) counts.repeats++;

  const dialect = request.url.includes('/chat/') ? chat : anthropic;
  const { events, whole } = answerFor(dialect, step, plan);
  const opening = dialect.open(`msg_${counts.requests}`);
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  if (plan.gapMs === 0) return response.end(opening + whole);
  response.write(opening);
  let sent = 0;
  const timer = setInterval(() => {
    if (sent === plan.deltas) response.end(events.at(-1));
    else if (sent < plan.deltas) response.write(plan.stamped ? dialect.delta(`${nowMs().toFixed(2)} `) : events[sent]);
    sent++;
  }, plan.gapMs);
  response.on('close', () => clearInterval(timer));
}

const server = createServer({ noDelay: true, keepAliveTimeout: 300_000 }, (request, response) => {
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    if (request.method === 'POST') return respond(request, Buffer.concat(chunks), response);
    response.end(JSON.stringify({ ...counts, arrivals: arrivals.get(request.url.slice(1)) }));
  });
});
server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }, () =>
  console.log(`listening on http://127.0.0.1:${server.address().port}`),
);
