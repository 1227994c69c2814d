import { defineConfig } from 'vitest/config';

// `npm run test:node` runs this, once there is a cluster with a node.
export default defineConfig({
  test: {
    include: ['test/node/*.test.ts'],
    globalSetup: 'test/node/setup.ts',
    // The files share one tenant, whose syncer some of them stop.
    fileParallelism: false,
    reporters: 'verbose',
    testTimeout: 480_000,
    hookTimeout: 480_000,
    expect: { poll: { timeout: 180_000, interval: 500 } },
  },
});
