import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { scratchFolder } from '../../../server/test/support/databases.js';
import { reservePort } from '../../../server/test/support/ports.js';

/** Round robin over `ports`. Without TLS, Debian's nginx needs one port for HTTP/1.1 and another for HTTP/2. */
export async function startNginx(ports: number[]) {
  const folder = scratchFolder();
  const [http1, http2] = [await reservePort(), await reservePort()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; error_log stderr;
    events {}
    http {
      ${temporary.join(' ')}
      log_format nodes '$upstream_addr';
      access_log access.log nodes;
      client_max_body_size 48m;
      upstream fenceline { ${ports.map((port) => `server 127.0.0.1:${port};`).join(' ')} }
      server {
        listen 127.0.0.1:${http1};
        location / { proxy_pass http://fenceline; proxy_http_version 1.1; proxy_buffering off; }
      }
      server {
        listen 127.0.0.1:${http2} http2;
        location / { grpc_pass grpc://fenceline; }
      }
    }`,
  );
  const nginx = spawn('/usr/sbin/nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { stdio: 'inherit' });
  const exited = once(nginx, 'exit');
  const urls = { http1: `http://127.0.0.1:${http1}`, http2: `http://127.0.0.1:${http2}` };
  await vi.waitFor(() => fetch(`${urls.http1}/healthz`), 30_000);
  return {
    ...urls,
    nodesUsed: () => new Set(readFileSync(join(folder, 'access.log'), 'utf8').match(/127\.0\.0\.1:\d+/g)).size,
    async stop() {
      nginx.kill();
      await exited;
    },
  };
}
