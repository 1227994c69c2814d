import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { slimClient } from './slim-client.js';

/** One tree-shaken bundle starts far sooner than the modules it is made of. */
export async function bundle(outdir, plugins = []) {
  await build({
    absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
    // Through `program`, the tests run commands of the built code without a process for each.
    entryPoints: {
      vcsync: 'src/cli/main.ts',
      index: 'src/index.ts',
      program: 'src/cli/program.ts',
      'manifest-worker': 'src/bundle/manifest/manifest-worker.ts',
    },
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    // CommonJS dependencies require Node's own modules.
    banner: {
      js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
    },
    logLevel: 'warning',
    plugins: [...plugins, slimClient],
  });
}
