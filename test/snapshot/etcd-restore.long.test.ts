import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { describe, expect, it, onTestFinished } from 'vitest';
import { EtcdRefusal, type EtcdClient } from '../../src/release/etcd/client.js';
import { prepareMember } from '../../src/release/etcd/join.js';
import {
  deletePreviousCommand,
  markLoadedCommand,
  prepareCommand,
  switchCommand,
} from '../../src/release/snapshot/etcd/folders.js';
import { KeyRange } from '../../src/release/snapshot/etcd/key-range.js';
import { deletePreviousPrefix, loadBesidePrefix, switchPrefix } from '../../src/release/snapshot/etcd/prefixes.js';
import { firstRevisionAt } from '../../src/release/snapshot/etcd/seed-database.js';
import { newMembers, startedMembers } from '../etcd/members.js';

const valuesOf = (values: Record<string, string>) =>
  Readable.from(Object.entries(values).map(([key, value]) => ({ key, value: Buffer.from(value) })));

async function contentOf(range: KeyRange) {
  const content: Record<string, string> = {};
  for await (const { key, value } of range.read(await range.currentRevision())) content[key] = value.toString();
  return content;
}

const attempt = (cwd: string, [program, ...args]: string[]) => spawnSync(program!, args, { cwd, encoding: 'utf8' });
const run = (cwd: string, command: string[]) => expect(attempt(cwd, command)).toMatchObject({ status: 0, stderr: '' });

describe("a restore on etcd's volumes", () => {
  it('gives three members new data, whatever they had, and refuses the revisions from before', async () => {
    const { members, pkiDirectory } = await newMembers(3);
    mkdirSync(join(members[0]!.dataDirectory, 'etcd/member/wal'), { recursive: true });
    writeFileSync(join(members[0]!.dataDirectory, 'etcd/member/wal/0.wal'), 'damaged');
    const revision = firstRevisionAt(Date.now());
    for (const member of members) {
      run(member.dataDirectory, prepareCommand(revision));
      member.start(`--data-dir=${member.dataDirectory}/etcd-loaded`, '--initial-cluster-token=restore');
    }
    for (const member of members) await member.hasQuorum();
    await new KeyRange(members[0]!.client, '/registry').replaceWith(valuesOf({ a: 'restored' }));
    for (const member of members) await new KeyRange(member.client, '/registry').requireCount(1);

    for (const member of members) {
      await member.kill();
      run(member.dataDirectory, markLoadedCommand('one'));
      run(member.dataDirectory, switchCommand('one', member.peerUrl));
      const joining = { ...member, pkiDirectory, others: [], reachFirstMember: undefined };
      expect(await prepareMember(joining)).toMatchObject({ is: 'ready' });
    }
    for (const member of members) member.start('--initial-cluster-state=existing');
    for (const member of members) {
      await member.hasQuorum();
      const range = new KeyRange(member.client, '/registry');
      expect(await contentOf(range)).toEqual({ a: 'restored' });
      expect(await range.currentRevision()).toBe(String(revision + 1n));
      await expect(range.read('5000').next()).rejects.toThrow('etcd dropped the revision 5000');
    }
  });

  function newVolume() {
    const path = mkdtempSync(join(tmpdir(), 'vcsync-volume-'));
    onTestFinished(() => rmSync(path, { recursive: true }));
    mkdirSync(join(path, 'etcd'));
    writeFileSync(join(path, 'etcd/data'), 'original');
    return {
      path,
      dataIn: (folder: string) => readFileSync(join(path, folder, 'data'), 'utf8'),
      load: (restoreId: string) => {
        run(path, prepareCommand(1n));
        expect(existsSync(join(path, 'etcd-loaded/data'))).toBe(false);
        writeFileSync(join(path, 'etcd-loaded/data'), restoreId);
        run(path, markLoadedCommand(restoreId));
      },
    };
  }

  /** The command is killed before the nth program that changes a file. */
  function killedAt(step: number, [shell, flags, script, ...args]: string[]) {
    const counted = ['mv', 'rm', 'mkdir', 'sync'].map(
      (name) => `${name}() { n=$((n+1)); [ $n != ${step} ] || kill -9 $$; command ${name} "$@"; }`,
    );
    return [shell!, flags!, ['n=0', ...counted, script].join('\n'), ...args];
  }

  it.each([1, 2, 3, 4, 5])('keeps the original data when the switch is killed at step %i', (step) => {
    for (const next of ['one', 'two $(id)']) {
      const { path, load, dataIn } = newVolume();
      load('one');
      expect(attempt(path, killedAt(step, switchCommand('one', 'https://a:2380'))).signal).toBe('SIGKILL');
      if (next !== 'one') load(next);
      for (let round = 0; round < 2; round++) run(path, switchCommand(next, 'https://a:2380'));
      expect([dataIn('etcd'), dataIn('etcd-previous')]).toEqual([next, 'original']);
      run(path, deletePreviousCommand());
      expect(readdirSync(path)).toEqual(['etcd', 'etcd-member.v1']);
    }
  });

  it('does not switch to data that is incomplete, or that belongs to another restore', () => {
    const { path, load, dataIn } = newVolume();
    load('one');
    expect(attempt(path, switchCommand('two')).stderr).toContain('does not have the complete data');
    run(path, prepareCommand(1n));
    expect(attempt(path, switchCommand('one')).status).toBe(1);
    expect(dataIn('etcd')).toBe('original');
  });
});

describe('a restore in an external etcd', () => {
  /** Returns a client whose nth write fails. */
  function failingAt(step: number, client: EtcdClient): EtcdClient {
    let writes = 0;
    const call: EtcdClient['call'] = async (...args) =>
      args[0] !== 'kv/range' && ++writes === step ? Promise.reject(new EtcdRefusal('crashed')) : client.call(...args);
    return Object.assign(Object.create(client), { call });
  }

  it("finishes after a crash at any write, keeps the original data, and leaves other tenants' keys alone", async () => {
    const { client } = (await startedMembers(1)).members[0]!;
    const live = new KeyRange(client, '/vcsync/ns/a');
    const neighbors = ['a-b', 'a0', 'ab'].map((name) => new KeyRange(client, `/vcsync/ns/${name}`));
    for (const neighbor of neighbors) await neighbor.put('key', 'theirs');

    for (let step = 1, hasCrashed = true; hasCrashed; step++) {
      await live.replaceWith(valuesOf({ old: 'original' }));
      await loadBesidePrefix(live, 'one', valuesOf({ new: 'one' }));
      hasCrashed = await switchPrefix(new KeyRange(failingAt(step, client), live.prefix), 'one').then(
        () => false,
        () => true,
      );
      await switchPrefix(live, 'one');
      expect(await contentOf(live)).toEqual({ new: 'one' });
      expect(await contentOf(live.sibling('previous'))).toEqual({ old: 'original' });
      if (hasCrashed) await deletePreviousPrefix(live);
    }

    await expect(switchPrefix(live, 'two')).rejects.toThrow('lacks the complete data of this restore');
    await loadBesidePrefix(live, 'two', valuesOf({ new: 'two' }));
    await switchPrefix(live, 'two');
    expect(await contentOf(live.sibling('previous'))).toEqual({ old: 'original' });
    await deletePreviousPrefix(live);
    expect(await contentOf(new KeyRange(client, '/vcsync/ns'))).toEqual({
      'a/new': 'two',
      'a-b/key': 'theirs',
      'a0/key': 'theirs',
      'ab/key': 'theirs',
    });
  });

  it('moves many small and large values, and names one that etcd refuses', async () => {
    const range = new KeyRange((await startedMembers(1)).members[0]!.client, '/registry');
    const values = Object.fromEntries([
      ...Array.from({ length: 300 }, (_, index) => [`a/${index}`, '']),
      ...Array.from({ length: 14 }, (_, index) => [`b/${index}`, 'x'.repeat(2 ** 20)]),
    ]);
    expect(await range.replaceWith(valuesOf(values))).toBe(314);
    expect(await contentOf(range)).toEqual(values);
    await expect(range.replaceWith(valuesOf({ small: '', huge: 'x'.repeat(3 * 2 ** 20) }))).rejects.toThrow(
      'the key huge is too large for etcd',
    );
  });
});
