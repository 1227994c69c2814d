import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findPrograms } from '../../src/sandbox/programs.js';
import { scratchDirectory, writeScript } from './fixtures.js';
import { INDEX, serveReleases } from './release-server.js';

const ALL = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl'];

/** A directory of scripts that only tell their version. */
function directoryWith(version: string, names = ALL): string {
  const directory = scratchDirectory();
  for (const name of names) writeScript(join(directory, name), `echo Kubernetes v${version}`);
  return directory;
}

/** A directory with a conda client that notes its arguments, and then runs `body`. */
function condaClient(body = `mkdir -p "$4/bin"; for name in ${ALL.join(' ')}; do cp "$0" "$4/bin/$name"; done`) {
  const directory = scratchDirectory();
  const calls = join(directory, 'calls');
  writeScript(join(directory, 'mamba'), `echo "$*" >> '${calls}'\n${body}`);
  return { directory, calls: () => (existsSync(calls) ? readFileSync(calls, 'utf8').trim().split('\n') : []) };
}

test('KUBEBUILDER_ASSETS comes before PATH', async () => {
  const { env } = await serveReleases();
  const assets = directoryWith('1.31.2');
  expect(await findPrograms({ env: { ...env, KUBEBUILDER_ASSETS: assets, PATH: directoryWith('1.34.0') } })).toEqual({
    etcd: join(assets, 'etcd'),
    apiServer: join(assets, 'kube-apiserver'),
    controllerManager: join(assets, 'kube-controller-manager'),
    kubectl: join(assets, 'kubectl'),
    version: '1.31.2',
  });
});

test('only the wanted minor is taken, with a controller manager of the same', async () => {
  const { env } = await serveReleases();
  const [newer, server] = [directoryWith('1.34.0'), directoryWith('1.30.9', ['kube-apiserver'])];
  const manager = directoryWith('1.30.1', ['kube-controller-manager']);
  const PATH = [newer, server, manager].join(':');
  expect(await findPrograms({ env: { ...env, PATH }, version: '1.30', controllerManager: true })).toMatchObject({
    etcd: join(newer, 'etcd'),
    apiServer: join(server, 'kube-apiserver'),
    controllerManager: join(manager, 'kube-controller-manager'),
    version: '1.30.9',
  });
});

test.for([
  ['too old', '1.24.0', ALL],
  ['without etcd', '1.34.0', ['kube-apiserver', 'kube-controller-manager']],
  ['without the wanted controller manager', '1.34.0', ['etcd', 'kube-apiserver']],
] as const)('a set that is %s is passed over', async ([, version, names]) => {
  const { env, cache } = await serveReleases();
  const PATH = directoryWith(version, [...names]);
  expect((await findPrograms({ env: { ...env, PATH }, controllerManager: true })).apiServer).toContain(cache);
});

test('a conda client installs pinned packages from conda-forge alone, once', async () => {
  const { env, cache, requests } = await serveReleases();
  const client = condaClient();
  const programs = await findPrograms({ env: { ...env, PATH: client.directory }, version: '1.30' });
  expect(programs).toMatchObject({ version: '1.30.3', controllerManager: expect.stringContaining(cache) });
  expect(await findPrograms({ env, version: '1.30' })).toEqual(programs);
  expect(client.calls()).toEqual([
    expect.stringContaining(
      '--override-channels --channel conda-forge kubernetes-server=1.30.3 kubernetes-client=1.30.3 etcd=3.4.16',
    ),
  ]);
  expect(requests).toEqual([]);
});

const FAILING = 'mkdir "$4"; echo "nothing provides etcd"; exit 1';

test("a failed conda install falls back to upstream's releases, and is not tried again", async () => {
  const { env, cache } = await serveReleases();
  const client = condaClient(FAILING);
  const lines: string[] = [];
  const options = { env: { ...env, PATH: client.directory }, progress: (line: string) => lines.push(line) };
  const programs = await findPrograms(options);
  expect(programs.version).toBe('1.34.1');
  expect(lines).toContain("The conda install has failed; trying upstream's releases");
  expect(await findPrograms(options)).toEqual(programs);
  expect(client.calls()).toHaveLength(1);
  expect(readdirSync(cache)).toEqual([expect.stringMatching(/^envtest-/)]);
});

test('a forced conda install does not fall back, and where both ways fail the error tells of both', async () => {
  const { env, cache, files, requests } = await serveReleases();
  const PATH = condaClient(FAILING).directory;
  await expect(findPrograms({ env: { ...env, PATH, VCSYNC_INSTALLER: 'conda' } })).rejects.toThrow(
    /mamba exited with status 1[^]*nothing provides etcd/,
  );
  expect(requests).toEqual([]);
  files.delete(INDEX);
  await expect(findPrograms({ env: { ...env, PATH } })).rejects.toThrow(/nothing provides etcd[^]*answered 404/);
  expect(readdirSync(cache)).toEqual([]);
});

test('an abort ends a conda install, and leaves nothing', async () => {
  const { env, cache } = await serveReleases();
  const client = condaClient('exec sleep 600');
  const controller = new AbortController();
  const finding = findPrograms({ env: { ...env, PATH: client.directory }, signal: controller.signal });
  await expect.poll(client.calls).toHaveLength(1);
  controller.abort(new Error('enough'));
  await expect(finding).rejects.toThrow('enough');
  expect(readdirSync(cache)).toEqual([]);
});

test('an unknown installer, and a cache that cannot be written, each get a remedy', async () => {
  const { env } = await serveReleases();
  await expect(findPrograms({ env: { ...env, VCSYNC_INSTALLER: 'brew' } })).rejects.toThrow('conda or upstream');
  const file = writeScript(join(scratchDirectory(), 'file'), '');
  await expect(findPrograms({ env: { ...env, XDG_CACHE_HOME: file } })).rejects.toThrow('set XDG_CACHE_HOME');
});
