import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished } from 'vitest';
import type { Api } from '../support/api.js';
import { vcsync } from '../support/program.js';
import { uniqueName } from '../support/world.js';

/** Manifests as objects, or as the text of a file. */
export type Input = string | object[];

export const textOf = (input: Input) =>
  typeof input === 'string' ? input : input.map((object) => JSON.stringify(object)).join('\n---\n');

/** A folder with these files, which lasts for one test. */
export function folderOf(files: Record<string, Input | Buffer>): string {
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-bundle-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), Buffer.isBuffer(content) ? content : textOf(content));
  }
  return folder;
}

export const rulesFlags = (rules: object) => ['--rules', join(folderOf({ 'rules.yaml': [rules] }), 'rules.yaml')];

/** A bundle whose name is also that of its user and of its namespace. */
export async function newBundle(api: Api, { namespaceExists = true, groups = ['system:masters'] } = {}) {
  const name = uniqueName('b');
  const kubeconfig = await api.plane.kubeconfigFor(name, { groups });
  if (namespaceExists) await api.createNamespace(name);
  let seen = 0;
  const bundle = {
    name,
    kubeconfig,
    recordName: `vcsync.bundle.${name}`,
    command: async (flags: string[], stdin?: string) =>
      vcsync(['apply', '--name', name, '-n', name, '--kubeconfig', kubeconfig, ...flags], { stdin }),
    run: async (input: Input, ...flags: string[]) => bundle.command(['-f', '-', ...flags], textOf(input)),
    /** Runs with `-o json`, and checks the exit status. */
    apply: async (input: Input, flags: string[] = [], status = 0) => {
      const result = await bundle.run(input, '-o', 'json', ...flags);
      expect(result.status, result.stderr + result.stdout).toBe(status);
      return result.json;
    },
    get: async (resource: string, id: string) => api.get(resource, name, id),
    record: async () => {
      const { data } = await bundle.get('secrets', bundle.recordName);
      return JSON.parse(gunzipSync(Buffer.from(data['record.json.gz'], 'base64')).toString());
    },
    inventory: async () => Object.keys((await bundle.record()).inventory).sort(),
    /** Every write since the last call, by the server's audit log. */
    writes: async () => {
      const all = await api.writes(name);
      const fresh = all.slice(seen);
      seen = all.length;
      return fresh.map((write) => write.replace(`secrets ${bundle.recordName}`, 'record'));
    },
    /** The same, less dry runs and the record. */
    changes: async () => (await bundle.writes()).filter((write) => !/^dry | record$/.test(write)),
    /** Checks that applying this again sends nothing at all. */
    expectQuiet: async (input: Input, flags: string[] = [], status = 0) => {
      await bundle.writes();
      const report = await bundle.apply(input, flags, status);
      expect(await bundle.writes()).toEqual([]);
      return report;
    },
  };
  return bundle;
}

export const actionsOf = (report: any): string[] =>
  report.changes.map(({ action, kind, source }: any) => `${action} ${kind} ${source.name}`);

export const objectOf = (apiVersion: string, kind: string, name: string, { metadata, ...rest }: any = {}) => ({
  ...{ apiVersion, kind, metadata: { name, ...metadata } },
  ...rest,
});

export const namespace = (name: string) => objectOf('v1', 'Namespace', name);
export const configMap = (name: string, rest: any = {}) => objectOf('v1', 'ConfigMap', name, rest);

export const podTemplate = (app: string, container: any = {}) => ({
  metadata: { labels: { app } },
  spec: { containers: [{ name: 'app', image: 'example.test/app:1', ...container }] },
});

export const deployment = (name: string, { app = name, container = {}, metadata = {}, spec = {} }: any = {}) =>
  objectOf('apps/v1', 'Deployment', name, {
    metadata,
    spec: { selector: { matchLabels: { app } }, template: podTemplate(app, container), ...spec },
  });

/** Defines the kind Widget in a group of the bundle's own. */
export const widgetCrd = (group: string, { versions = ['v1'], fields = ['size'] } = {}) =>
  objectOf('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `widgets.${group}`, {
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind: 'Widget', plural: 'widgets' },
      versions: versions.map((name, index) => ({
        ...{ name, served: true, storage: index === 0 },
        schema: {
          openAPIV3Schema: {
            type: 'object',
            properties: {
              spec: { type: 'object', properties: Object.fromEntries(fields.map((one) => [one, { type: 'integer' }])) },
            },
          },
        },
      })),
    },
  });
