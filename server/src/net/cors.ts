import { cors } from '@connectrpc/connect';
import { ConfigError } from '#client';
import { quote } from '../errors.js';
import type { HttpHandler } from './listen.js';

const ALLOWED_HEADERS = [...cors.allowedHeaders, 'Authorization', 'Traceparent', 'Tracestate'].join(', ');

/** As a browser would send it, so that `https://App.example/` matches. */
export function checkOrigin(text: string): string {
  const url = URL.parse(text);
  if (text === '*') return text;
  if (url && !url.host.includes('*') && url.href === `${url.origin}/`) return url.origin;
  throw new ConfigError('invalid_origin', `The CORS origin ${quote(text)} must be * or look like https://app.example`);
}

/** Lets pages from these origins call. Tokens travel in a header, so credentials are never allowed. */
export function allowOrigins(origins: readonly string[], handler: HttpHandler): HttpHandler {
  if (origins.length === 0) return handler;
  return (request, response) => {
    const { origin } = request.headers;
    response.setHeader('vary', 'Origin');
    if (!origin || !(origins.includes(origin) || origins.includes('*'))) return handler(request, response);
    response.setHeader('access-control-allow-origin', origin);
    response.setHeader('access-control-expose-headers', cors.exposedHeaders.join(', '));
    if (request.method !== 'OPTIONS') return handler(request, response);
    response.setHeader('access-control-allow-methods', cors.allowedMethods.join(', '));
    response.setHeader('access-control-allow-headers', ALLOWED_HEADERS);
    response.setHeader('access-control-max-age', '7200');
    response.statusCode = 204;
    response.end();
  };
}
