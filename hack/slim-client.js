import { dirname, resolve } from 'node:path';

const GENERATED = /client-node[\\/]dist[\\/]gen[\\/]/;

/**
 * An esbuild plugin. We use only `KubeConfig` of @kubernetes/client-node, which imports the typed client of every API
 * and node-fetch. Those take longer to load than all the rest of the program.
 */
export const slimClient = {
  name: 'slim-client',
  setup(build) {
    build.onResolve({ filter: /^\..*\.js$/ }, ({ path, importer }) => {
      const file = resolve(dirname(importer), path);
      return GENERATED.test(file) ? { path: file, sideEffects: false } : undefined;
    });
    build.onResolve({ filter: /^node-fetch$/ }, ({ path }) => ({ path, namespace: 'built-in', sideEffects: false }));
    build.onLoad({ filter: /./, namespace: 'built-in' }, () => ({
      contents:
        'export function Headers(init) { return new globalThis.Headers(init); } export default (...args) => fetch(...args);',
    }));
  },
};
