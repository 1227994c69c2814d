import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    exclude: ['test/node/**'],
    setupFiles: 'test/support/fast-tls.cjs',
    // Many tests wait for a timer, so there are more workers than the 2 cores of the smallest machine.
    maxWorkers: 3,
    // A worker keeps its pool of API servers, and the source that it has loaded, from file to file.
    isolate: false,
    // Node loads the build itself. Through Vite it would run far slower.
    server: { deps: { external: [/\/dist\/[^/]+\.js$/] } },
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
  },
});
