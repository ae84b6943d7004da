// What a caller in another language does: a server stream for the run, and a unary call for each result.
import { randomUUID } from 'node:crypto';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { AgentService } from '../../dist/client-ts/src/proto.js';
import { fetchPage, TOOL } from '../harness/job.mjs';

const codec = ({ name, input, output }) => [
  `/${AgentService.typeName}/${name}`,
  (value) => Buffer.from(toBinary(input, create(input, value))),
  (bytes) => fromBinary(output, bytes),
];

export function grpcRunner(url, token, model) {
  const client = new Client(new URL(url).host, credentials.createInsecure());
  const metadata = Metadata.fromHttp2Headers({ authorization: `Bearer ${token}` });
  const tools = [{ name: TOOL.name, description: TOOL.description, inputSchemaJson: JSON.stringify(TOOL.schema) }];
  const settings = { model, maxSteps: 10_000, tools: { tools } };
  const { runAgent, submitToolResult } = AgentService.method;

  return async (prompt, onDelta) => {
    const executorId = randomUUID();
    const frames = client.makeServerStreamRequest(...codec(runAgent), { prompt, settings, executorId }, metadata);
    let [runId, answer] = ['', ''];
    for await (const { kind } of frames) {
      const event = kind.case === 'event' ? kind.value.kind : {};
      if (kind.case === 'accepted') runId = kind.value.runId;
      if (event.case === 'stepStart') answer = '';
      if (event.case === 'textDelta') {
        answer += event.value.delta;
        onDelta(event.value.delta);
      }
      if (kind.case !== 'dispatch') continue;
      const outcome = { case: 'outputJson', value: JSON.stringify(fetchPage(JSON.parse(kind.value.inputJson))) };
      const result = { runId, executorId, callId: kind.value.callId, outcome };
      client.makeUnaryRequest(...codec(submitToolResult), result, metadata, (error) => error && frames.destroy(error));
    }
    return answer;
  };
}
