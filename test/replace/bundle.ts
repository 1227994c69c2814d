import { expect } from 'vitest';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import type { Api } from '../support/api.js';
import { vcsync } from '../support/program.js';
import { uniqueName } from '../support/world.js';

export type Bundle = Awaited<ReturnType<typeof newBundle>>;

/** Manifests that one test applies. Its name is also that of its user and its namespace. */
export async function newBundle(api: Api, sandbox: Sandbox) {
  const name = uniqueName('b');
  await api.createNamespace(name);
  await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } });
  const direct = await api.plane.kubeconfigFor(name, { groups: ['system:masters'] });
  const files = new Map<string, string>();
  /** Reports name the file, so the same text has the same path. */
  const file = (text: string) =>
    files.get(text) ?? files.set(text, sandbox.addFile(`${uniqueName(name)}.yaml`, text)).get(text)!;
  let seen = 0;

  const bundle = {
    name,
    /** Tests edit this before they apply. */
    rules: {} as any,
    args: (manifests: any[], kubeconfig = direct) => [
      ...['apply', '--name', name, '-n', name, '--kubeconfig', kubeconfig],
      ...['-f', file(manifests.map((manifest) => JSON.stringify(manifest)).join('\n---\n'))],
      ...['--rules', file(JSON.stringify(bundle.rules))],
    ],
    /** Runs `apply -o json`, checks its exit status, and returns its report. */
    apply: async (manifests: any[], status = 0, ...flags: string[]) => {
      const result = await vcsync([...bundle.args(manifests), '-o', 'json', ...flags]);
      expect(result.status, result.stderr + result.stdout).toBe(status);
      return result.json;
    },
    get: async (resource: string, id: string) => api.get(resource, name, id),
    list: async (resource: string) => api.list(resource, name),
    /** The UID of each object of a resource, by name. */
    uids: async (resource: string) =>
      Object.fromEntries((await bundle.list(resource)).map(({ metadata }) => [metadata.name, metadata.uid])),
    /** The writes since the last call, dry runs included. */
    requests: async () => {
      const all = await api.writes(name);
      return all.slice(seen, (seen = all.length));
    },
    /** The same, less dry runs and the record. */
    writes: async () => realWrites(await bundle.requests()),
    expectQuietRerun: async (manifests: any[], status = 0, ...flags: string[]) => {
      await bundle.requests();
      const report = await bundle.apply(manifests, status, ...flags);
      expect(await bundle.requests()).toEqual([]);
      return report;
    },
  };
  return bundle;
}

export const realWrites = (requests: string[]) =>
  requests.filter((request) => !request.startsWith('dry ') && !request.includes(' secrets vcsync.'));

export const always = (strategy: string, rest: any = {}) => ({ replaceRules: [{ match: {}, strategy, ...rest }] });

/** RFC 7386. */
export function merged(object: any, patch: any): any {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch;
  const result = { ...object };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) Reflect.deleteProperty(result, key);
    else result[key] = merged(result[key], value);
  }
  return result;
}
