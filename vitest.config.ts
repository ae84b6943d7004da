import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: {
      '#client': source('client-ts/src/node.ts'),
      '#proto': source('client-ts/src/proto.ts'),
      '#log': source('client-ts/src/gen/fenceline/log/v1/log_pb.ts'),
    },
  },
  test: {
    include: ['{server,client-ts,conformance,examples}/**/*.test.ts'],
    testTimeout: 60_000,
    hookTimeout: 90_000,
  },
});
