import { execFileSync } from 'node:child_process';
import { readdirSync, rmSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { expect, test } from 'vitest';
import { findPrograms } from '../../src/sandbox/programs.js';
import { ARCHIVE, INDEX, MANAGER, serveReleases } from './release-server.js';

const outputOf = (program: string | undefined) => execFileSync(program!, { encoding: 'utf8' }).trim();

test('with no conda client, the programs come from the releases, with progress, and only once', async () => {
  const { env, files, archive, requests } = await serveReleases();
  files.set(ARCHIVE, (response) => response.writeHead(302, { location: '/storage' }).end());
  files.set('/storage', archive);
  const lines: string[] = [];
  const options = { env, controllerManager: true, progress: (text: string) => lines.push(text) };

  const programs = await findPrograms(options);
  expect(programs.version).toBe('1.34.1');
  expect([programs.etcd, programs.apiServer, programs.kubectl, programs.controllerManager].map(outputOf)).toEqual([
    'etcd',
    'kube-apiserver',
    'kubectl',
    'kube-controller-manager',
  ]);
  expect(lines.join('\n')).toMatch(/tar\.gz: 100% of[^]*kube-controller-manager: 100% of/);

  requests.length = lines.length = 0;
  expect(await findPrograms(options)).toEqual(programs);
  expect([...requests, ...lines]).toEqual([]);
});

test('the controller manager is fetched only when it is wanted', async () => {
  const { env, requests } = await serveReleases();
  expect((await findPrograms({ env })).controllerManager).toBeUndefined();
  expect(requests).toEqual([INDEX, ARCHIVE]);
});

test('two installs that race both succeed, and leave one entry', async () => {
  const { env, files, archive, cache } = await serveReleases();
  const waiting: ServerResponse[] = [];
  files.set(ARCHIVE, (response) => {
    if (waiting.push(response) === 2) for (const held of waiting) held.end(archive);
  });
  const [first, second] = await Promise.all([findPrograms({ env }), findPrograms({ env })]);
  expect(second).toEqual(first);
  expect(outputOf(first.etcd)).toBe('etcd');
  expect(readdirSync(cache)).toHaveLength(1);
});

const cut = (response: ServerResponse) => {
  response.writeHead(200, { 'content-length': 1000 }).write('the start', () => response.destroy());
};

test.for([
  ['a wrong checksum', ARCHIVE, 'something else', /does not match its published sha512 checksum/],
  ['a cut download', ARCHIVE, cut, /cannot download .*tar\.gz: /],
  ['a missing archive', ARCHIVE, (response: ServerResponse) => response.writeHead(404).end(), /answered 404/],
  ['an index without the release', INDEX, 'releases: {}', /lists no envtest-v1\.34\.1/],
  ['an index that is not YAML', INDEX, '{ <html>', /is not an index of envtest releases/],
] as const)('%s installs nothing, and the next try succeeds', async ([, path, broken, message]) => {
  const { env, files, cache } = await serveReleases();
  const good = files.get(path)!;
  files.set(path, broken);
  await expect(findPrograms({ env })).rejects.toThrow(message);
  expect(readdirSync(cache)).toEqual([]);
  files.set(path, good);
  expect(outputOf((await findPrograms({ env })).etcd)).toBe('etcd');
});

test.for([
  ['is altered', MANAGER, /does not match its published sha256 checksum/],
  ['has no checksum', `${MANAGER}.sha256`, /holds no SHA-256 checksum/],
] as const)('a controller manager that %s is not installed', async ([, path, message]) => {
  const { env, files, cache } = await serveReleases();
  files.set(path, 'something else');
  await expect(findPrograms({ env, controllerManager: true })).rejects.toThrow(message);
  expect(readdirSync(cache)).toEqual([expect.stringMatching(/^envtest-/)]);
});

test('an archive that lacks a program is not installed', async () => {
  const { env, cache } = await serveReleases(['etcd', 'kubectl']);
  await expect(findPrograms({ env })).rejects.toThrow('holds no kube-apiserver');
  expect(readdirSync(cache)).toEqual([]);
});

test('an abort ends a download, and leaves nothing', async () => {
  const { env, files, cache } = await serveReleases();
  files.set(ARCHIVE, (response) => response.writeHead(200, { 'content-length': 10 }).write('half.'));
  const controller = new AbortController();
  const progress = (text: string) => {
    if (text.includes('50%')) controller.abort(new Error('enough'));
  };
  await expect(findPrograms({ env, progress, signal: controller.signal })).rejects.toThrow('enough');
  expect(readdirSync(cache)).toEqual([]);
});

test('a damaged cache entry is named, with the remedy', async () => {
  const { env } = await serveReleases();
  rmSync((await findPrograms({ env })).etcd);
  await expect(findPrograms({ env })).rejects.toThrow('lacks etcd; remove that directory');
});
