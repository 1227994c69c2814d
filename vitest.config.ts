import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    exclude: ['test/node/**'],
    // Each file that needs clusters starts its own, and an API server wants most of a core while it starts.
    maxWorkers: 2,
    // Loading the source anew for each file would take a fifth of the whole time.
    isolate: false,
    // Node loads the build itself. Through Vite it would run far slower.
    server: { deps: { external: [/\/dist\/[^/]+\.js$/] } },
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 50 } },
  },
});
