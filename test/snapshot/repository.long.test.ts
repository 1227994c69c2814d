// The real restic, against a real repository server on loopback.
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import type { Manifest, Part } from '../../src/release/snapshot/format.js';
import { READ_FRAMES_SCRIPT } from '../../src/release/snapshot/jobs/framing.js';
import { connectToRepository } from '../../src/release/snapshot/repository/connect.js';
import { Repository } from '../../src/release/snapshot/repository/repository.js';
import { tagFlags } from '../../src/release/snapshot/repository/tags.js';
import { backUpFiles, restoreFiles } from '../../src/release/snapshot/volumes/files.js';
import { NO_DATA } from '../../src/release/snapshot/volumes/unread.js';
import { startResticServer, type ResticServer } from '../support/restic-server.js';
import { localShells } from './local-restic.js';

const OWNER = { releaseKey: 'team-a/team-a', deadlineMs: Date.now() + 3_600_000 };
let server: ResticServer;
let shells: ReturnType<typeof localShells>;

beforeAll(async () => {
  server = await startResticServer();
  shells = localShells(server.programs);
  await (await shells.restic(server.variables('empty'))).run(['init']);
});

afterAll(async () => {
  await server.stop();
  shells.remove();
  for (const credential of server.credentials) expect(shells.commands.join('\n')).not.toContain(credential);
});

/** Returns the name of a new repository that has no snapshot. */
function newRepository(): string {
  const name = randomBytes(4).toString('hex');
  fs.cpSync(join(server.folder, 'empty'), join(server.folder, name), { recursive: true });
  return name;
}

async function open(name: string, owner: Partial<typeof OWNER> = {}) {
  const restic = await shells.restic(server.variables(name));
  const warnings: string[] = [];
  const options = {
    ...OWNER,
    ...owner,
    progress: (text: string) => warnings.push(text),
    close: async () => Promise.resolve(),
  };
  return { restic, warnings, repository: new Repository(restic, options) };
}

function manifestOf(id: string, part: Part): Manifest {
  return {
    version: 1,
    id,
    createdAt: new Date().toISOString(),
    release: { namespace: 'team-a', name: 'team-a' },
    tenant: 'team-a',
    kubernetesVersion: 'v1.34.3',
    isQuiesced: false,
    etcd: { ...part, revision: '1', keys: 1 },
    releaseState: part,
    volumes: [],
    unreadVolumes: [],
  };
}

async function storeSnapshot(repository: Repository, id: string): Promise<Manifest> {
  const manifest = manifestOf(id, await repository.storeFile(id, 'etcd', [randomBytes(100_000)]));
  await repository.storeManifest(manifest);
  return manifest;
}

const filesIn = (name: string, folder: string): string[] =>
  fs
    .readdirSync(join(server.folder, name, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

function damage(file: string): void {
  const bytes = fs.readFileSync(file);
  bytes[bytes.length >> 1]! ^= 1;
  fs.writeFileSync(file, bytes);
}

const initialization = (releaseKey: string, pauseMs = 0) => ({
  releaseKey,
  pause: async () => sleep(pauseMs),
  progress: () => undefined,
});

async function errorOf(work: Promise<unknown>): Promise<string> {
  const message = await work.then(
    () => 'it succeeded',
    (error: unknown) => (error as Error).message,
  );
  for (const credential of server.credentials) expect(message).not.toContain(credential);
  return message;
}

test('two releases that initialize one repository at once end with one key, which the real password opens', async () => {
  await Promise.all(
    ['a/a', 'b/b'].map(async (key) => connectToRepository((await open('raced')).restic, initialization(key, 3000))),
  );
  expect(filesIn('raced', 'keys')).toHaveLength(1);
  await connectToRepository((await open('raced')).restic);
});

test('an initialization that crashed is finished by the next run', async () => {
  const { restic } = await open('crashed');
  const crashing = { ...initialization('a/a'), pause: async () => Promise.reject(new Error('crash')) };
  await expect(connectToRepository(restic, crashing)).rejects.toThrow('crash');
  await connectToRepository(restic, initialization('a/a'));
  await connectToRepository(restic);
});

test('a repository that cannot be opened gives the cause, and is left as it was', async () => {
  const name = newRepository();
  const { RESTIC_REPOSITORY: url = '' } = server.variables(name);
  const errorWith = async (variables: object, initialize = true) =>
    errorOf(
      connectToRepository(
        await shells.restic({ ...server.variables(name), ...variables }),
        initialize ? initialization('a/a') : undefined,
      ),
    );
  const stopped = await startResticServer();
  await stopped.stop();

  expect(await errorWith({ RESTIC_PASSWORD: `it's "$wrong"` })).toContain('has another password');
  expect(await errorWith({ RESTIC_REPOSITORY: url.replace('vcsync:', 'other:') })).toContain('refused the credentials');
  expect(await errorWith(stopped.variables())).toMatch(/cannot be reached .*connection refused/);
  expect(await errorWith(server.variables('none'), false)).toContain('does not exist');
  expect(fs.existsSync(join(server.folder, 'none'))).toBe(false);

  fs.rmSync(join(server.folder, name, 'config'));
  expect(await errorWith({})).toContain('already contains keys');
  expect(filesIn(name, 'keys')).toHaveLength(1);
});

test('a full repository gives the cause', async () => {
  const name = newRepository();
  // It serves an empty repository, and answers a write as rest-server does when its quota is used up.
  const full = createServer((request, response) => {
    const path = join(server.folder, name, request.url!);
    request.resume();
    if (request.method === 'POST') response.writeHead(507).end();
    else if (!fs.existsSync(path)) response.writeHead(404).end();
    else if (path.endsWith('/')) response.end(JSON.stringify(fs.readdirSync(path)));
    else response.setHeader('content-length', fs.statSync(path).size).end(fs.readFileSync(path));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void full.close());
  await new Promise((resolve) => full.once('listening', resolve));
  const url = `rest:http://127.0.0.1:${(full.address() as AddressInfo).port}/`;
  const restic = await shells.restic({ ...server.variables(), RESTIC_REPOSITORY: url });
  expect(await errorOf(restic.backUp([import.meta.filename]))).toContain('is full');
});

test('a file comes back as it was stored, and storing it again adds almost nothing', async () => {
  const { repository } = await open(newRepository());
  const content = randomBytes(5_000_000);
  const chunks = ['é\n', '', content.subarray(0, 10), content.subarray(10)];
  const part = await repository.storeFile('a', 'etcd', chunks);
  expect((await buffer(repository.readFile(part, 'etcd'))).equals(Buffer.concat([Buffer.from('é\n'), content]))).toBe(
    true,
  );
  expect((await repository.storeFile('b', 'etcd', chunks)).addedBytes).toBeLessThan(2000);
  await expect(buffer(repository.readFile({ ...part, bytes: part.bytes + 1 }, 'etcd'))).rejects.toThrow('received');
});

test('input that fails or is cut off stores nothing, and leaves no lock', async () => {
  const name = newRepository();
  const { repository, restic } = await open(name);
  function* failing() {
    yield randomBytes(3_000_000);
    throw new Error('etcd has gone');
  }
  await expect(repository.storeFile('a', 'etcd', failing())).rejects.toThrow('etcd has gone');
  const source = ['--stdin-from-command', '--', 'sh', '-c', `exec <&3; ${READ_FRAMES_SCRIPT}`];
  await expect(restic.backUp(source, { stdin: ['3\nabc5\nab'] })).rejects.toThrow('command failed');
  expect([...filesIn(name, 'snapshots'), ...filesIn(name, 'locks')]).toEqual([]);
});

test("list, latest and retention consider only this release's complete snapshots", async () => {
  const name = newRepository();
  const { repository } = await open(name);
  await expect(repository.find('latest')).rejects.toThrow('has no snapshot of the release team-a/team-a');
  await storeSnapshot(repository, 'old');
  const kept = await storeSnapshot(repository, 'new');
  const others = await storeSnapshot((await open(name, { releaseKey: 'team-b/team-a' })).repository, 'others');
  const running = await repository.storeFile('running', 'etcd', ['a']);
  await (await open(name, { deadlineMs: 0 })).repository.storeFile('crashed', 'etcd', ['b']);

  expect((await repository.list()).map(({ id }) => id)).toEqual(['old', 'new']);
  expect(await repository.find('latest')).toEqual(kept);
  expect(await repository.find('others')).toEqual(others);
  await expect(repository.find('running')).rejects.toThrow('no complete snapshot with the ID "running"');

  expect(await repository.applyRetention({ keep: 1 })).toEqual(['old']);
  expect(filesIn(name, 'snapshots')).toHaveLength(5);
  expect(filesIn(name, 'snapshots').join()).toContain(running.resticId);
  const storedBytes = filesIn(name, 'data').reduce((sum, file) => sum + fs.statSync(file).size, 0);
  expect(storedBytes).toBeLessThan(250_000);
  await repository.verify(kept);
});

test('retention also keeps the newest snapshot that lacks no data of a volume', async () => {
  const { repository } = await open(newRepository());
  const part = await repository.storeFile('unbound', 'etcd', ['a']);
  const store = async (id: string, ...reasons: string[]) => {
    const unreadVolumes = reasons.map((reason) => ({ namespace: 'shop', name: 'data', reason }));
    await repository.storeManifest({ ...manifestOf(id, part), unreadVolumes });
  };
  await store('whole');
  await store('unbound', NO_DATA.unbound, NO_DATA.deleted);
  await store('older', 'it is ReadWriteOncePod');
  await store('newer', 'it is ReadWriteOncePod');
  expect(await repository.applyRetention({ keep: 1 })).toEqual(['whole', 'older']);
  await repository.verify(await repository.find('unbound'));
});

test('retention says so if another run has locked the repository', async () => {
  const name = newRepository();
  const { repository } = await open(name, { deadlineMs: 0 });
  await repository.storeFile('crashed', 'etcd', ['a']);
  let finish = (): void => undefined;
  async function* slow() {
    yield 'a';
    await new Promise<void>((resolve) => (finish = resolve));
  }
  const storing = repository.storeFile('running', 'etcd', slow());
  await expect.poll(() => filesIn(name, 'locks')).toHaveLength(1);
  expect(await errorOf(repository.applyRetention({ keep: 1 }))).toContain('is locked by another run');
  finish();
  await storing;
});

test('damage is found, hides no other snapshot, and never makes latest an older one', async () => {
  const name = newRepository();
  const { repository, restic } = await open(name);
  const good = await storeSnapshot(repository, 'good');
  const largest = filesIn(name, 'data').find((file) => fs.statSync(file).size > 100_000)!;
  damage(largest);
  expect(await errorOf((await open(name)).repository.verify(good))).toContain(
    'the snapshot good is damaged in the etcd data',
  );
  await expect(buffer(repository.readFile(good.etcd, 'etcd'))).rejects.toThrow('damaged');

  const flags = [...tagFlags(OWNER, 'newer', 'manifest'), '--stdin-filename=manifest.json', '--stdin-from-command'];
  const { part } = await restic.backUp([...flags, '--', 'echo', '{"version":2}']);
  const reader = await open(name);
  expect(await reader.repository.list()).toEqual([good]);
  expect(reader.warnings).toEqual([expect.stringContaining('the snapshot newer has format version 2')]);
  await expect(reader.repository.find('latest')).rejects.toThrow('upgrade vcsync');

  damage(join(server.folder, name, 'snapshots', part.resticId));
  const later = await open(name);
  expect(await later.repository.list()).toEqual([good]);
  expect(later.warnings).toEqual([expect.stringContaining('has a damaged entry')]);
  await expect(later.repository.find('latest')).rejects.toThrow('has a damaged entry');
  await expect(later.repository.applyRetention({ keep: 1 })).rejects.toThrow('has a damaged entry');
});

test('a restore removes new files, and rewrites a changed file that has its old size and time', async () => {
  const { restic } = await open(newRepository());
  const parent = fs.mkdtempSync(join(shells.root, 'volume-'));
  const path = (name: string): string => join(parent, 'data', name);
  const write = (name: string, text: string): void => {
    fs.writeFileSync(path(name), text);
    fs.utimesSync(path(name), 1000, 1000);
  };
  fs.mkdirSync(path('.'), 0o750);
  write('same-size', 'old');
  write('was-file', 'file');
  const { part, unreadReason } = await backUpFiles(restic, {
    owner: OWNER,
    snapshotId: 'a',
    claimUid: 'uid',
    parentFolder: parent,
  });
  expect(unreadReason).toBeUndefined();

  write('same-size', 'new');
  write('extra', '');
  fs.rmSync(path('was-file'));
  fs.mkdirSync(path('was-file/now/folder'), { recursive: true });
  fs.chmodSync(path('.'), 0o777);
  await restoreFiles(restic, part!, { from: parent, to: parent });
  expect(fs.readdirSync(path('.')).map((name) => fs.readFileSync(path(name), 'utf8'))).toEqual(['old', 'file']);
  expect(fs.statSync(path('.')).mode & 0o777).toBe(0o750);
});
