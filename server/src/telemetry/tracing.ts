/** Spans in the OpenTelemetry GenAI conventions. Loaded only when an endpoint is configured. */
import { hash } from 'node:crypto';
import {
  type Attributes,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  TraceFlags,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  SamplingDecision,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace-base';
import type { AttemptEnded } from '#log';
import { FinishReason, type Run, type ToolResult, type Usage } from '#proto';
import { runIdOf } from '../loop/ids.js';
import type { AttemptState, CallState } from '../loop/state.js';
import { attemptFailed, attemptOutcome, runOutcome, startOf, toolOutcome } from './labels.js';
import type { RunRef, Scene, Sink } from './observer.js';

interface EndedSpan {
  readonly operation: 'invoke_agent' | 'chat' | 'execute_tool';
  readonly subject: string;
  /** Of a model request or a tool call. */
  readonly id: string;
  readonly startMs: number;
  readonly errorType?: string;
  readonly attributes: Attributes;
}

const RUN = 'run';

// Ids are derived, so a run is one trace however many nodes drive it, and nothing is held while it waits.
const traceIdOf = ({ sessionKey, turn }: RunRef): string => hash('sha256', `${sessionKey} ${turn}`).slice(0, 32);
const spanIdOf = (traceId: string, id: string): string => hash('sha256', `${traceId} ${id}`).slice(0, 16);

export class Tracing implements Sink {
  private readonly sampler: TraceIdRatioBasedSampler;
  private readonly provider: BasicTracerProvider;
  private readonly tracer: Tracer;
  private nextIds = { traceId: '', spanId: '' };

  constructor(url: string, ratio: number) {
    this.sampler = new TraceIdRatioBasedSampler(ratio);
    this.provider = new BasicTracerProvider({
      resource: defaultResource()
        .merge(resourceFromAttributes({ 'service.name': 'fenceline' }))
        .merge(detectResources({ detectors: [envDetector] })),
      sampler: this.sampler,
      idGenerator: { generateTraceId: () => this.nextIds.traceId, generateSpanId: () => this.nextIds.spanId },
      spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url }))],
    });
    this.tracer = this.provider.getTracer('fenceline');
  }

  traceparent(run: RunRef, id: string): string {
    const traceId = traceIdOf(run);
    const sampled = this.sampler.shouldSample(ROOT_CONTEXT, traceId).decision === SamplingDecision.RECORD_AND_SAMPLED;
    return `00-${traceId}-${spanIdOf(traceId, id)}-0${Number(sampled)}`;
  }

  runFinished(scene: Scene, run: Run): void {
    this.emit(scene, {
      operation: 'invoke_agent',
      subject: run.agent,
      id: RUN,
      startMs: startOf(run),
      errorType: run.outcome.case === 'error' ? runOutcome(run) : undefined,
      attributes: {
        ...modelAttributes(scene, run.usage),
        'gen_ai.agent.name': run.agent || undefined,
        'fenceline.run.outcome': runOutcome(run),
        'fenceline.run.steps': run.steps,
      },
    });
  }

  attemptEnded(scene: Scene, { started, startedAtMs, ended: earlier }: AttemptState, ended: AttemptEnded): void {
    const { finishReason, usage } = ended;
    this.emit(scene, {
      operation: 'chat',
      subject: scene.pin?.model?.name ?? '',
      // What a lookup finds is a second span, after that of the request which was lost.
      id: earlier ? `${started.requestId} ${scene.atMs}` : started.requestId,
      startMs: startedAtMs,
      errorType: attemptFailed(ended) ? attemptOutcome(ended) : undefined,
      attributes: {
        ...modelAttributes(scene, usage),
        'gen_ai.response.finish_reasons': finishReason ? [FinishReason[finishReason]?.toLowerCase()] : undefined,
        'fenceline.request.id': started.requestId,
      },
    });
  }

  toolFinished(scene: Scene, result: ToolResult, call?: CallState): void {
    // A name that the model made up is text from its reply.
    const tool = (call?.spec ?? scene.pin?.settings?.tools?.tools.find(({ name }) => name === result.tool))?.name;
    this.emit(scene, {
      operation: 'execute_tool',
      subject: tool ?? '',
      id: result.callId,
      startMs: call?.dispatchedAtMs ?? scene.atMs,
      errorType: result.outcome.case === 'error' ? toolOutcome(result) : undefined,
      attributes: { 'gen_ai.tool.name': tool, 'gen_ai.tool.call.id': result.callId },
    });
  }

  close(): Promise<void> {
    return this.provider.shutdown();
  }

  private emit(scene: Scene, { operation, subject, id, startMs, errorType, attributes }: EndedSpan): void {
    const traceId = traceIdOf(scene);
    const parent = { traceId, spanId: spanIdOf(traceId, RUN), traceFlags: TraceFlags.SAMPLED };
    this.nextIds = { traceId, spanId: spanIdOf(traceId, id) };
    const span = this.tracer.startSpan(
      `${operation} ${subject}`.trim(),
      {
        kind: operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL,
        startTime: new Date(startMs),
        attributes: {
          ...attributes,
          'gen_ai.operation.name': operation,
          'gen_ai.conversation.id': scene.sessionId,
          'error.type': errorType,
          'fenceline.run.id': runIdOf(scene.sessionId, scene.turn),
          'fenceline.tenant': scene.tenant,
        },
      },
      id === RUN ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, parent),
    );
    if (errorType) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end(new Date(scene.atMs));
  }
}

/** Unlike `Usage`, the conventions count cached tokens as input. */
function modelAttributes({ pin }: Scene, usage?: Usage): Attributes {
  const count = (tokens?: bigint): number | undefined => (tokens === undefined ? undefined : Number(tokens));
  const input = usage && usage.inputTokens + (usage.cacheReadTokens ?? 0n) + (usage.cacheWriteTokens ?? 0n);
  return {
    'gen_ai.provider.name': pin?.model?.adapter,
    'gen_ai.request.model': pin?.model?.name,
    'gen_ai.usage.input_tokens': count(input),
    'gen_ai.usage.output_tokens': count(usage?.outputTokens),
    'gen_ai.usage.cache_read.input_tokens': count(usage?.cacheReadTokens),
    'gen_ai.usage.cache_creation.input_tokens': count(usage?.cacheWriteTokens),
  };
}
