// Charts from HTTP repositories and OCI registries, and the dependencies of charts.
import { hash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from 'vitest';
import type { BundleSource } from '../../src/bundle/source/source.js';
import { NO_WRITES, useClusters } from '../support/world.js';
import { chartFiles, loginFiles, newChartRepository, newRegistry } from './chart-fixtures.js';
import { folderOf } from './fixtures.js';
import { newKept, settings } from './kept.js';
import { pathWithRenderers } from './programs.js';
import { manifestsOf, newRepository, sourceOf } from './source-fixtures.js';

const world = useClusters({ host: {}, virtual: {} });
let PATH = '';
beforeAll(async () => void (PATH = await pathWithRenderers()));

const open = (source: object, env: NodeJS.ProcessEnv = {}) => sourceOf(source, { PATH, ...env });
const valuesIn = async (source: BundleSource) =>
  (await manifestsOf(source)).map(({ object }: any) => `${object.metadata.name} ${object.data.value}`).sort();
const revisionOf = (version: string, archive: string) => `${version}@sha256:${hash('sha256', readFileSync(archive))}`;
const filesUnder = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

describe('a chart in an HTTP repository', () => {
  it('has the highest matching version as its revision, and a poll downloads only the index', async () => {
    const { url, publish, requests } = await newChartRepository();
    for (const version of ['1.9.0', '1.11.0-rc.1', '2.0.0']) await publish('shop', version);
    await publish('shop-extra', '1.99.0');
    const archive = await publish('shop', '1.10.0');
    const source = open({ chart: { repository: `${url}/`, name: 'shop', version: '1.x' } });
    for (let poll = 0; poll < 2; poll++) expect(await source.revision()).toBe(revisionOf('1.10.0', archive));
    expect(requests.map(({ path }) => path)).toEqual(['/index.yaml', '/index.yaml']);
    await publish('shop', '1.10.0', { 'values.yaml': 'flavour: new' });
    expect(await source.revision()).toBe(revisionOf('1.10.0', archive));
    expect(await valuesIn(source)).toEqual(['shop 1.10.0 new']);
    expect(await valuesIn(open({ chart: { repository: url, name: 'shop' } }))).toEqual(['shop 2.0.0 plain']);
    await expect(open({ chart: { repository: url, name: 'shop', version: '3.x' } }).revision()).rejects.toThrow(
      'has no version of shop that matches 3.x; the highest is 2.0.0',
    );
    await expect(open({ chart: { repository: url, name: 'sho' } }).revision()).rejects.toThrow('no chart named sho');
  });

  it('takes values files from its archive', async () => {
    const { url, publish } = await newChartRepository();
    await publish('shop', '1.0.0', { 'env/prod.yaml': 'flavour: prod' });
    const using = (file: string) => open({ chart: { repository: url, name: 'shop' }, helm: { valuesFiles: [file] } });
    expect(await valuesIn(using('./env/prod.yaml'))).toEqual(['shop 1.0.0 prod']);
    await expect(using('test.yaml').read()).rejects.toThrow('test.yaml does not exist in the chart shop 1.0.0');
  });

  it('reads rotated credentials, stores them nowhere, and sends them to another host only if asked', async () => {
    const { url, folder, caFile, publish, index } = await newChartRepository({ isPrivate: true });
    await publish('shop', '1.0.0');
    const mirror = await newChartRepository({ folder });
    await index('--url', mirror.url);
    const chart = { repository: url, name: 'shop', caFile, ...loginFiles('wrong') };
    const HOME = folderOf({});
    const source = open({ chart }, { HOME });
    await expect(source.revision()).rejects.toThrow(/401 Unauthorized; check the user name and password$/);
    await expect(open({ chart: { repository: url, name: 'shop' } }).revision()).rejects.toThrow(/; set caFile$/);
    writeFileSync(chart.passwordFile, 'hunter2');
    await source.read();
    await open({ chart: { ...chart, passCredentials: true } }).read();
    expect(mirror.requests.map(({ authorization }) => authorization !== undefined)).toEqual([false, true]);
    expect(filesUnder(HOME).map((file) => readFileSync(file))).toEqual([readFileSync(join(folder, 'shop-1.0.0.tgz'))]);
  });

  it('refuses a download that is cut, changed, damaged or too large, and caches none of them', async () => {
    const { url, folder, publish, faults } = await newChartRepository();
    const archive = await publish('shop', '1.0.0');
    const HOME = folderOf({});
    const read = async () => open({ chart: { repository: url, name: 'shop' } }, { HOME }).read();
    faults.cutsArchives = true;
    await expect(read()).rejects.toThrow(/cannot download shop 1.0.0 from .*: unexpected EOF/);
    faults.cutsArchives = false;
    truncateSync(archive, 200);
    await expect(read()).rejects.toThrow(/has the digest \w+, but the index says/);
    const index = join(folder, 'index.yaml');
    writeFileSync(index, readFileSync(index, 'utf8').replace(/^ *digest:.*\n/m, ''));
    await expect(read()).rejects.toThrow('is damaged, or is not a chart');
    writeFileSync(archive, randomBytes(17 * 2 ** 20));
    await expect(read()).rejects.toThrow('is larger than 16 MiB');
    writeFileSync(archive, gzipSync(Buffer.alloc(101 * 2 ** 20), { level: 1 }));
    await expect(read()).rejects.toThrow('is larger than 100 MiB when it is unpacked');
    writeFileSync(index, '<html>Sign in</html>');
    await expect(read()).rejects.toThrow('cannot read the index of');
    expect(filesUnder(HOME)).toEqual([]);
  });

  it('keeps two archives, reads them without the repository, and replaces a damaged one', async () => {
    const { url, publish, faults } = await newChartRepository();
    const HOME = folderOf({});
    const source = open({ chart: { repository: url, name: 'shop' } }, { HOME });
    const snapshots = [];
    for (const version of ['1.0.0', '1.1.0', '1.2.0']) {
      await publish('shop', version);
      snapshots.push(await source.read());
    }
    expect(filesUnder(HOME)).toHaveLength(2);
    const { revision } = snapshots[1]!;
    faults.isDown = true;
    expect(await source.read({ revision })).toEqual(snapshots[1]);
    faults.isDown = false;
    for (const file of filesUnder(HOME)) truncateSync(file, 50);
    expect(await source.read({ revision })).toEqual(snapshots[1]);
  });
});

describe('a chart in an OCI registry', () => {
  it.each(['open', 'password', 'token'] as const)(
    'follows pushes, and a poll with nothing new downloads nothing (%s)',
    async (login) => {
      const { url, caFile, publish, log } = await newRegistry(login);
      const access = login === 'open' ? { plainHttp: true } : { caFile, ...loginFiles() };
      const source = open({ chart: { repository: `${url}/`, name: 'shop', version: '^1', ...access } });
      const first = revisionOf('1.0.0', await publish('shop', '1.0.0'));
      for (let poll = 0; poll < 2; poll++) expect(await source.revision()).toBe(first);
      // The last request of a download may be logged after Helm has ended, so count from the start of the next poll.
      const before = log().length;
      expect(await source.revision()).toBe(first);
      await expect.poll(() => log().slice(before)).toMatch(/"HEAD [^]*"GET \S*tags\/list HTTP\S* 200/);
      expect(log().slice(log().indexOf('"HEAD ', before))).not.toMatch(/"GET \S*\/(?:blobs|manifests)\//);
      const pushedAgain = await publish('shop', '1.0.0', { 'values.yaml': 'flavour: new' });
      expect(await source.revision()).toBe(revisionOf('1.0.0', pushedAgain));
      const next = revisionOf('1.1.0+build.1', await publish('shop', '1.1.0+build.1'));
      expect(await source.revision()).toBe(next);
      const byWholeUrl = open({ chart: { repository: `${url}/shop`, ...access } });
      expect((await byWholeUrl.read({ revision: next })).revision).toBe(next);
    },
  );

  it('says what is wrong with the password, the name, the version or the connection', async () => {
    const { url, caFile, publish, stop } = await newRegistry('password');
    await publish('shop', '1.0.0');
    const chart = { repository: url, name: 'shop', caFile, ...loginFiles() };
    const poll = async (keys: object) => open({ chart: { ...chart, ...keys } }).revision();
    await expect(poll(loginFiles('wrong'))).rejects.toThrow(/; check the user name and password$/);
    await expect(poll({ usernameFile: undefined, passwordFile: undefined })).rejects.toThrow(/; set usernameFile/);
    await expect(poll({ repository: `${url}/shop` })).rejects.toThrow(/remove name$/);
    await expect(poll({ version: '2.x' })).rejects.toThrow(/could not locate a version matching.* 2\.x/i);
    await expect(poll({ repository: (await newRegistry('open')).url })).rejects.toThrow(/set plainHttp: true/);
    await stop();
    await expect(poll({ version: '1.0.0' })).rejects.toThrow(/cannot download shop 1.0.0 .*connection refused/);
  });
});

describe("a chart's dependencies", () => {
  const withLock = (dependency: object, version?: string) => ({
    ...chartFiles('shop', '1.0.0', { dependencies: [dependency] }),
    ...(version && { 'Chart.lock': [{ dependencies: [{ ...dependency, version }] }] }),
  });

  it('are fetched once, at the locked version, and nothing is written to the folder', async () => {
    const { url, caFile, publish, faults } = await newChartRepository({ isPrivate: true });
    for (const version of ['1.0.0', '1.1.0']) await publish('db', version);
    const path = folderOf(withLock({ name: 'db', version: '1.x', repository: `${url}/` }, '1.0.0'));
    const before = readdirSync(path, { recursive: true });
    await expect(open({ path, helm: {} }).read()).rejects.toThrow(/set caFile, under source.dependencyRepositories$/);
    const dependencyRepositories = [{ repository: url, caFile, ...loginFiles() }];
    const source = open({ path, helm: { values: { db: { flavour: 'set' } } }, dependencyRepositories });
    expect(await valuesIn(source)).toEqual(['db 1.0.0 set', 'shop 1.0.0 plain']);
    faults.isDown = true;
    expect(await valuesIn(source)).toEqual(['db 1.0.0 set', 'shop 1.0.0 plain']);
    expect(readdirSync(path, { recursive: true })).toEqual(before);
  });

  it('come from other folders of a git repository, from a registry, and from charts/', async () => {
    const { url, publish } = await newRegistry('open');
    const archive = await publish('db', '2.0.0');
    const under = (folder: string, files: object) =>
      Object.fromEntries(Object.entries(files).map(([name, content]) => [`${folder}/${name}`, content]));
    const dependencies = [{ name: 'db', version: '2.0.0', repository: url }];
    const repository = newRepository({
      ...under('shop', withLock({ name: 'common', version: '~0.3', repository: 'file://../common' })),
      ...under('common', chartFiles('common', '0.3.1', { dependencies })),
    });
    const dependencyRepositories = [{ repository: url, plainHttp: true }];
    const source = open({ git: { url: repository.url, path: 'shop' }, helm: {}, dependencyRepositories });
    expect(await valuesIn(source)).toEqual(['common 0.3.1 plain', 'db 2.0.0 plain', 'shop 1.0.0 plain']);
    const vendored = { ...withLock({ name: 'db', version: '2.x', repository: '@any' }) };
    const path = folderOf({ ...vendored, 'charts/renamed.tgz': readFileSync(archive) });
    expect(await valuesIn(open({ path, helm: {} }))).toEqual(['db 2.0.0 plain', 'shop 1.0.0 plain']);
  });

  const unused = 'http://127.0.0.1:1';
  it.each([
    ['file://../db', '1.0.0', undefined, '../db is outside'],
    ['file:///db', '1.0.0', undefined, 'its file:// path must be relative'],
    ['file://.', '1.0.0', undefined, '. depends on itself'],
    ['@stable', '1.0.0', undefined, 'its repository must be a URL'],
    ['http://me:secret@127.0.0.1:1', '1.0.0', undefined, 'its repository must not contain credentials'],
    [unused, '1.x', undefined, 'its version is a range, and the chart has no Chart.lock'],
    [unused, '2.x', '1.0.0', 'Chart.lock does not agree with Chart.yaml'],
  ])('are refused from %s at version %s, locked at %s', async (repository, version, locked, message) => {
    const path = folderOf(withLock({ name: 'db', version, repository }, locked));
    await expect(open({ path, helm: {} }).read()).rejects.toThrow(`the dependency db: ${message}`);
  });
});

it('installs and upgrades a chart, sends nothing on a restart, and prunes nothing in an outage', async () => {
  const { url, publish, faults } = await newChartRepository();
  const extra = { 'templates/extra.yaml': [settings('1', 'extra')] };
  await publish('shop', '1.0.0', extra);
  const kept = await newKept(world, [], { source: { chart: { repository: url, name: 'shop', version: '1.x' } } });
  kept.env.PATH = PATH;
  await kept.sync();
  const { uid } = (await kept.get('shop')).metadata;
  const archive = await publish('shop', '1.1.0');
  await kept.writes();
  faults.cutsArchives = true;
  await kept.sync(1);
  Object.assign(faults, { cutsArchives: false, isDown: true });
  await kept.sync(1);
  expect(await kept.objectWrites()).toEqual([]);
  faults.isDown = false;
  await kept.sync();
  expect(await kept.get('shop')).toMatchObject({ metadata: { uid }, data: { value: '1.1.0 plain' } });
  expect(await kept.get('extra')).toBeUndefined();
  const revision = revisionOf('1.1.0', archive);
  expect((await kept.history())[0]).toMatchObject({ revision, result: 'succeeded' });
  const shown = `1.1.0@${revision.split(':')[1]!.slice(0, 12)}`;
  expect((await kept.about('history')).stdout).toContain(`  ${shown}  `);
  expect((await kept.command('status')).stdout).toContain(`on ${shown}`);
  await kept.expectQuietRestart();

  // Without polling and without a cache, a start must download the applied version, and not the newest.
  await publish('shop', '1.2.0', { 'templates/key.yaml': [settings('{{ randAlpha 20 }}', 'key')] });
  kept.bundle.pollInterval = 0;
  rmSync(join(kept.env.HOME, '.cache'), { recursive: true });
  const keeping = await kept.keep();
  await keeping.stop();
  expect([keeping.errors, await kept.writes()]).toEqual([[], NO_WRITES]);
  const { stdout } = await kept.command('check');
  expect(stdout).toContain('version 1.2.0 of its chart has 2 manifests');
  expect(stdout).toContain('shop/templates/key.yaml (rendered) generates a value');
});

it('keeps a generated password and its checksum through a restart and an upgrade, until it is set', async () => {
  const { url, publish } = await newChartRepository();
  const files = (moreKeys = '') => ({
    'templates/login.yaml': `apiVersion: v1
kind: Secret
metadata: { name: login }
data:
  password: {{ .Values.password | default (randAlphaNum 20) | b64enc | quote }}
stringData:
  url: "db://{{ randAlphaNum 20 }}@{{ .Values.flavour }}"
  ${moreKeys}
`,
    'templates/db.yaml': `apiVersion: apps/v1
kind: Deployment
metadata: { name: db }
spec:
  selector: { matchLabels: { app: db } }
  template:
    metadata:
      labels: { app: db }
      annotations:
        checksum: {{ include (print .Template.BasePath "/login.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - name: db
          image: db
          envFrom: [{ secretRef: { name: login } }]
          env:
            - { name: SALT, value: {{ randAlpha 20 | quote }} }
            - { name: VERSION, value: {{ .Chart.Version | quote }} }
`,
  });
  await publish('db', '1.0.0', files());
  const kept = await newKept(world, [], { source: { chart: { repository: url, name: 'db' } } });
  kept.env.PATH = PATH;
  const login = async () => (await kept.get('login', 'secrets')).data;
  const template = async () => (await kept.get('db', 'deployments')).spec.template;
  await kept.sync();
  const [data, { spec }] = [await login(), await template()];
  await kept.expectQuietRestart();

  await publish('db', '1.1.0', files('added: {{ randAlpha 20 | quote }}'));
  await kept.sync();
  expect(await login()).toEqual({ ...data, added: expect.any(String) });
  const upgraded = await template();
  expect(upgraded.spec.containers[0].env).toEqual([spec.containers[0].env[0], { name: 'VERSION', value: '1.1.0' }]);

  kept.bundle.source.helm = { values: { password: 'chosen', flavour: 'moved' } };
  const keeping = await kept.keep();
  await expect.poll(login).toMatchObject({ password: btoa('chosen'), url: data.url });
  await expect.poll(template).not.toEqual(upgraded);
  expect(keeping.warnings.join()).toContain('/login: data.url keeps its live value');
  await world.virtual.delete(await kept.get('login', 'secrets'));
  await expect.poll(async () => (await kept.get('login', 'secrets'))?.data.url).toBe(data.url);
});
