import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { findPrograms, type Programs } from '../../src/sandbox/programs.js';
import { startSandbox } from '../../src/sandbox/sandbox.js';
import { isListening, scratchDirectory, writeScript } from './fixtures.js';

let programs: Programs;
beforeAll(async () => {
  programs = await findPrograms({ env: process.env });
});

/** The real etcd, behind a script that notes its process id and address. */
function observedEtcd(before = '') {
  const notes = join(scratchDirectory(), 'notes');
  const etcd = writeScript(`${notes}.sh`, `echo "$$ $*" >> '${notes}'\n${before}\nexec '${programs.etcd}' "$@"`);
  const runs = () => readFileSync(notes, 'utf8').trim().split('\n');
  return {
    programs: { ...programs, etcd },
    runs,
    pid: () => parseInt(runs().at(-1)!),
    url: () => /--listen-client-urls=(\S+)/.exec(runs().at(-1)!)![1]!,
  };
}

test('stop ends the processes, and removes a temporary directory', async () => {
  const etcd = observedEtcd();
  const sandbox = await startSandbox({ programs: etcd.programs });
  expect(await isListening(etcd.url())).toBe(true);
  await Promise.all([sandbox.stop(), sandbox.stop()]);
  expect(await isListening(etcd.url())).toBe(false);
  expect(existsSync(sandbox.directory)).toBe(false);
  await expect(sandbox.addCluster({ name: 'late' })).rejects.toThrow('the sandbox has stopped');
});

test("in a given directory, the user's files are neither overwritten nor removed", async () => {
  const directory = scratchDirectory();
  writeFileSync(join(directory, 'mine'), 'precious');
  const sandbox = await startSandbox({ programs, directory });
  sandbox.addFile('ours', '');
  expect(() => sandbox.addFile('mine', '')).toThrow('already exists');
  await sandbox.stop();
  expect(readdirSync(directory)).toEqual(['mine']);
  expect(readFileSync(join(directory, 'mine'), 'utf8')).toBe('precious');
});

test('directories that had to be made are removed, unless the user has put something there', async () => {
  const root = scratchDirectory();
  const sandbox = await startSandbox({ programs, directory: join(root, 'a/b/c') });
  writeFileSync(join(root, 'a/mine'), '');
  await sandbox.stop();
  expect(readdirSync(root, { recursive: true })).toEqual(['a', 'a/mine']);
});

test('a failed start shows the log, and leaves nothing', async () => {
  const directory = scratchDirectory();
  const broken = observedEtcd('echo "disk on fire" >&2; exit 3').programs;
  await expect(startSandbox({ programs: broken, directory })).rejects.toThrow(
    'etcd exited with status 3. Its log ends:\n  disk on fire',
  );
  await expect(startSandbox({ programs: { ...programs, etcd: join(directory, 'absent') }, directory })).rejects.toThrow(
    /etcd could not be run .*ENOENT/,
  );
  expect(readdirSync(directory)).toEqual([]);
});

test('a start that loses its port tries another', async () => {
  const holder = observedEtcd();
  const other = await startSandbox({ programs: holder.programs });
  onTestFinished(() => other.stop());
  const etcd = observedEtcd(`mkdir "$0.once" && set -- "$@" --listen-client-urls=${holder.url()}`);
  const sandbox = await startSandbox({ programs: etcd.programs });
  onTestFinished(() => sandbox.stop());
  expect(etcd.runs()).toHaveLength(2);
  await sandbox.compact();
});

test('an abort fails a start in progress with its reason, and cleans up', async () => {
  const directory = scratchDirectory();
  const controller = new AbortController();
  const sandbox = await startSandbox({ programs, directory, signal: controller.signal });
  const adding = sandbox.addCluster({ name: 'host' });
  await expect.poll(() => readdirSync(directory, { recursive: true }).join()).toContain('kube-apiserver.log');
  controller.abort(new Error('enough'));
  await expect(adding).rejects.toThrow('enough');
  await expect.poll(() => readdirSync(directory)).toEqual([]);
});

test('a program that dies is reported', async () => {
  const etcd = observedEtcd();
  const sandbox = await startSandbox({ programs: etcd.programs });
  onTestFinished(() => sandbox.stop());
  process.kill(etcd.pid(), 'SIGKILL');
  expect((await sandbox.crashed).message).toContain('etcd was ended by SIGKILL');
});

test.for(['exit', 'SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'] as const)(
  'nothing outlives an owner that ends by %s',
  async (end) => {
    const directory = scratchDirectory();
    writeFileSync(join(directory, 'mine'), '');
    const etcd = observedEtcd();
    const script = fileURLToPath(new URL('abandoned-sandbox.ts', import.meta.url));
    const options = JSON.stringify({ programs: etcd.programs, directory });
    const owner = spawn(process.execPath, ['--import', 'tsx', script, options], { stdio: ['pipe', 'pipe', 'inherit'] });
    onTestFinished(() => void owner.kill('SIGKILL'));
    await once(owner.stdout, 'data');
    expect(await isListening(etcd.url())).toBe(true);

    if (end === 'exit') owner.stdin.end();
    else owner.kill(end);
    await expect.poll(() => isListening(etcd.url())).toBe(false);
    await expect.poll(() => readdirSync(directory)).toEqual(['mine']);
  },
);
