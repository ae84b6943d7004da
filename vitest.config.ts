import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { NoSkips } from './server/test/support/no-skips.js';

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const folders = '{server,client-ts,conformance,examples}';
const slow = `${folders}/**/*.slow.test.ts`;
const browser = 'server/test/console/*.browser.test.ts';

export default defineConfig({
  resolve: {
    alias: {
      '#client': source('client-ts/src/node.ts'),
      '#client-internal': source('client-ts/src/internal.ts'),
      '#proto': source('client-ts/src/proto.ts'),
      '#log': source('client-ts/src/gen/fenceline/log/v1/log_pb.ts'),
    },
  },
  test: {
    // Tests mostly wait for sockets and processes, so no core need be left free.
    maxWorkers: Math.min(availableParallelism(), 8),
    testTimeout: 60_000,
    reporters: ['default', new NoSkips()],
    globalSetup: 'server/test/support/global-setup.ts',
    hookTimeout: 90_000,
    projects: [
      {
        extends: true,
        test: { name: 'quick', include: [`${folders}/**/*.test.ts`], exclude: [slow, browser, '**/node_modules'] },
      },
      { extends: true, test: { name: 'slow', include: [slow], testTimeout: 300_000 } },
      { extends: true, test: { name: 'nginx', include: ['conformance/test/*.nginx.ts'], testTimeout: 300_000 } },
      { extends: true, test: { name: 'browser', include: [browser], testTimeout: 180_000 } },
    ],
  },
});
