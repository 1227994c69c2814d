import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { installWithConda } from '../../src/sandbox/install/conda.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import { run } from '../node/programs.js';
import type { Api } from '../support/api.js';
import { vcsync } from '../support/program.js';
import { uniqueName } from '../support/world.js';

export const INSTALLERS = ['Helm 3', 'Helm 4', 'kubectl apply', 'kubectl apply --server-side'] as const;
export type Installer = (typeof INSTALLERS)[number];
export type Release = Awaited<ReturnType<typeof newRelease>>;

export async function programOf(installer: Installer): Promise<string> {
  const { env } = process;
  if (installer.startsWith('kubectl'))
    return (await findPrograms({ env, version: '1.34', controllerManager: true })).kubectl!;
  const version = installer === 'Helm 3' ? '3.19.0' : '4.2.0';
  const set = { name: `helm-${version}`, packages: [`kubernetes-helm=${version}`], programs: ['helm'] };
  return join(await installWithConda(set, { env }), 'helm');
}

export const yamlOf = (manifests: any[]) =>
  manifests.map((one) => `---\n# ${one.kind}\n${JSON.stringify(one)}\n`).join('');

/** Objects that a real Helm or kubectl installs. The name is that of the namespace, and of vcsync's user. */
export async function newRelease(api: Api, installer: Installer) {
  const name = uniqueName('r');
  await api.createNamespace(name);
  await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } });
  const kubeconfig = await api.plane.kubeconfigFor(name, { groups: ['system:masters'] });
  const program = await programOf(installer);
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-release-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const chart = join(folder, 'chart');
  mkdirSync(join(chart, 'templates'), { recursive: true });
  writeFileSync(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name: 'web', version: '1.0.0' }));
  const write = (manifests: any[], file = join(chart, 'templates', 'all.yaml')) => {
    writeFileSync(file, yamlOf(manifests));
    return file;
  };
  let seen = 0;

  const release = {
    name,
    kubeconfig,
    file: (manifests: any[]) => write(manifests, join(folder, `${uniqueName('input')}.yaml`)),
    install: async (manifests: any[]) => {
      const file = write(manifests);
      const args = installer.startsWith('Helm')
        ? ['upgrade', '--install', 'web', chart, '--no-hooks', '--disable-openapi-validation']
        : [...installer.split(' ').slice(1), '-f', file, `--cache-dir=${join(folder, 'cache')}`];
      return run([program, ...args, '-n', name, '--kubeconfig', api.plane.kubeconfig]);
    },
    /** Pipes the manifests into `vcsync replace`, and checks its exit status. */
    replace: async (manifests: any[], flags: string[], status = 0) => {
      const args = ['replace', '-f', '-', '-n', name, '--kubeconfig', kubeconfig, ...flags];
      const result = await vcsync(args, { stdin: yamlOf(manifests) });
      expect(result.status, result.stderr + result.stdout).toBe(status);
      return result;
    },
    get: async (resource: string, id: string) => api.get(resource, name, id),
    list: async (...resources: string[]) =>
      (await Promise.all(resources.map(async (one) => api.list(one, name)))).flat(),
    uids: async (...resources: string[]) => (await release.list(...resources)).map(({ metadata }) => metadata.uid),
    /** vcsync's writes since the last call, dry runs included. */
    requests: async () => {
      const all = await api.writes(name);
      return all.slice(seen, (seen = all.length));
    },
    expectNoTrace: async (...resources: string[]) =>
      expect(JSON.stringify(await release.list('secrets', ...resources))).not.toContain('vcsync'),
  };
  return release;
}

/** The fields of each manager, apart from the status. */
export const managersOf = ({ metadata }: any) =>
  Object.fromEntries(
    metadata.managedFields
      .filter(({ subresource }: any) => subresource !== 'status')
      .map(({ manager, operation, fieldsV1 }: any) => [`${manager} ${operation}`, fieldsV1]),
  );
