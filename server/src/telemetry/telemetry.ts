import type { Logger } from 'pino';
import { ConfigError } from '#client';
import { logSink } from './log-sink.js';
import { choice, defaultLogger, guarded } from './logger.js';
import { Metrics } from './metrics.js';
import { Observer, type Sink } from './observer.js';

export interface Telemetry {
  readonly logger: Logger;
  readonly observer: Observer;
  readonly metrics?: Metrics;
}

/** Logs and metrics, unless `env` turns them off, and spans if it says where they go. */
export async function openTelemetry(env: NodeJS.ProcessEnv, token: string, given?: Logger): Promise<Telemetry> {
  const logger = guarded(given ?? defaultLogger(env), env, token);
  const metrics = choice(env, 'FENCELINE_METRICS', ['on', 'off']) === 'off' ? undefined : new Metrics();
  const sinks = [logger.level === 'silent' ? undefined : logSink(logger), metrics, await openTracing(env)];
  return { logger, metrics, observer: new Observer(sinks.filter((sink) => sink !== undefined)) };
}

async function openTracing(env: NodeJS.ProcessEnv): Promise<Sink | undefined> {
  const base = env.OTEL_EXPORTER_OTLP_ENDPOINT?.replace(/\/+$/, '');
  const url = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || (base && `${base}/v1/traces`);
  if (!url || env.OTEL_SDK_DISABLED?.toLowerCase() === 'true' || env.OTEL_TRACES_EXPORTER === 'none') return undefined;
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? '')) {
    throw new ConfigError('invalid_config', 'The OTLP endpoint must look like http://127.0.0.1:4318');
  }
  const ratio = Number(env.OTEL_TRACES_SAMPLER_ARG || 1);
  if (!(ratio >= 0 && ratio <= 1))
    throw new ConfigError('invalid_config', 'OTEL_TRACES_SAMPLER_ARG must be from 0 to 1');
  return new (await import('./tracing.js')).Tracing(url, ratio);
}
