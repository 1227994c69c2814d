import { describe, expect, it } from 'vitest';
import { refuseEncryptedEntries } from '../../src/commands/snapshot/encrypted.js';
import { readEtcdFile } from '../../src/commands/snapshot/etcd-file.js';
import { nextState, withoutVolumes } from '../../src/commands/snapshot/restore.js';
import { versionRefusal } from '../../src/commands/snapshot/restore-plan.js';
import { withSnapshotLease } from '../../src/release/snapshot/lease.js';
import { readUnfinished, saveUnfinished } from '../../src/release/snapshot/unfinished.js';
import { installRelease } from '../sleep/fixtures.js';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';

const world = useClusters({ host: {} });
const refusal = (status: number, words: string) => ({ status, stderr: expect.stringContaining(words) });
const RESTORE = {
  version: 1,
  restoreId: 'r',
  snapshotId: '0123456789abcdef',
  choices: { takesTraffic: false, skippedVolumes: [] as string[] },
} as const;

async function newRelease(values = {}) {
  const name = uniqueName('s');
  await world.host.createNamespace(name);
  const snapshot = async (action: string, ...flags: string[]) =>
    vcsync([
      'snapshot',
      action,
      name,
      '-n',
      name,
      '--kubeconfig',
      world.host.plane.kubeconfig,
      '--repository=r',
      ...flags,
    ]);
  return { name, snapshot, ...(await installRelease(world.host, name, values)) };
}

it.each([
  [['list', '--quiesce'], '--quiesce: is only for snapshot create'],
  [['create', '--dry-run'], '--dry-run: is only for snapshot restore'],
  [['create', '--keep=0'], '--keep: must be a whole number'],
  [['restore'], '--id: must be latest'],
  [['restore', '--id=--password-file'], '--id: must be latest'],
  [['create', '--repository=rest:https://user:hunter2@example.com'], '--repository: must be the name of a Secret'],
  [['delete'], 'Allowed choices are create, list, restore, values'],
])('snapshot %j is bad usage', async ([action, ...flags], words) => {
  const result = await vcsync(['snapshot', action!, 'team-a', '--repository=backups', ...flags]);
  expect(result).toMatchObject(refusal(2, words));
  expect(result.stderr).not.toContain('hunter2');
});

it.each([
  ['v1.34.3', 'v1.34.0', undefined],
  ['v1.33.1', 'v1.34.3', undefined],
  ['v1.35.0', 'v1.34.3', 'which is older; restore it into a release that runs 1.35 or 1.36'],
  ['v2.0.0', 'v1.34.3', 'which is older'],
  ['v1.30.3', 'v1.34.3', 'skips a minor version; restore it into a release that runs 1.30 or 1.31'],
  ['v1.34.3', '', 'cannot be compared'],
])('a snapshot of Kubernetes %s, for a release of %s', (snapshot, release, words) => {
  expect(versionRefusal(snapshot, release)).toEqual(words && expect.stringContaining(words));
});

describe("the file with etcd's keys", () => {
  const entries = [
    { key: 'configmaps/a/b', object: { data: { text: 'é\u2028😀\r' } } },
    { key: 'x', value: 'AA==' },
  ];
  const bytes = Buffer.from(entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
  const read = async (chunks: Uint8Array[]) => {
    const found = [];
    const manifest: any = { id: 'abc', etcd: { keys: 2 } };
    for await (const entry of readEtcdFile({ readFile: () => ReadableStream.from(chunks) }, manifest))
      found.push(entry);
    return found;
  };

  it('is read whole, wherever its chunks end', async () => {
    expect(await read([...bytes].map((byte) => Uint8Array.of(byte)))).toEqual(entries);
  });
  it('is refused if it is cut short', async () => {
    await expect(read([bytes.subarray(0, -5)])).rejects.toThrow('it has 1 of its 2 etcd keys');
  });
});

it.each([
  ['secrets/a/b', 'restored', undefined],
  ['secrets/a/b', 'cloned', "the tenant's secrets are encrypted at rest"],
  ['services/specs/a/b', 'restored', "the tenant's services are encrypted at rest"],
  ['example.com/pods/a/b', 'restored', undefined],
  ['ingress/a/b', 'cloned', 'encrypted at rest'],
] as const)('an encrypted %s, in a snapshot that is %s', async (key, use, words) => {
  const entries = ReadableStream.from([{ key, value: btoa('k8s:enc:aescbc:v1:key1:x') }]);
  const first = refuseEncryptedEntries(entries, use)[Symbol.asyncIterator]().next();
  await (words ? expect(first).rejects.toThrow(words) : expect(first).resolves.toMatchObject({ value: { key } }));
});

describe('a restore after an unfinished one', () => {
  const earlier = { ...RESTORE, stage: 'switch', mayHaveReplacedData: true } as const;
  const { snapshotId, choices } = earlier;

  it('continues it, but loads again if the tenant has run since', () => {
    expect(nextState(earlier, { snapshotId, choices }, false)).toEqual(earlier);
    expect(nextState(earlier, { snapshotId, choices }, true)).toEqual({ ...earlier, stage: 'load' });
  });
  it.each([
    { snapshotId: 'other', choices },
    { snapshotId, choices: { ...choices, skippedVolumes: ['a/b'] } },
  ])('starts over for %j, and cannot be given up', (wanted) => {
    const state = nextState(earlier, wanted, false);
    expect(state).toMatchObject({ ...wanted, stage: 'load', mayHaveReplacedData: true });
    expect(state.restoreId).not.toBe(earlier.restoreId);
  });
});

it('--skip-volume makes a volume count as unread, and refuses a name that the snapshot lacks', () => {
  const [a, b] = ['a', 'b'].map((name) => ({ namespace: 'shop', name }));
  const manifest: any = { volumes: [a, b], unreadVolumes: [{ ...b, reason: 'some files' }] };
  expect(withoutVolumes(manifest, ['shop/b'])).toEqual({
    volumes: [a],
    unreadVolumes: [{ ...b, reason: '--skip-volume names it' }],
  });
  expect(() => withoutVolumes(manifest, ['b'])).toThrow('the snapshot has no files of a PVC b');
});

it('a second command is refused while one runs, and a command that has lost its Lease writes nothing', async () => {
  const { name, release, snapshot } = await newRelease();
  await withSnapshotLease(release, console.log, async ({ forCleanup }) => {
    expect(await snapshot('create')).toMatchObject(refusal(1, `another snapshot or restore of ${name} is running`));
    await world.host.delete(await world.host.get('leases', name, `vcsync.snapshot.${name}`));
    await expect.poll(() => forCleanup.host.closed.aborted).toBe(true);
    await expect(saveUnfinished(forCleanup, 'quiesce', { version: 1, pods: [] })).rejects.toThrow('has taken over');
  });
  expect(await readUnfinished(release, 'quiesce')).toBeUndefined();
});

it('a sleeping tenant gets no snapshot, and a partly restored one is neither woken nor stored', async () => {
  const installed = await newRelease();
  const { name, release, snapshot, command, replicas } = installed;
  await command('sleep');
  expect(await snapshot('create')).toMatchObject(refusal(3, 'is asleep'));
  expect(await snapshot('create', '--skip-if-asleep')).toMatchObject(refusal(0, 'is asleep'));

  await saveUnfinished(release, 'restore', { ...RESTORE, stage: 'volumes', mayHaveReplacedData: true });
  const finish = `vcsync snapshot restore ${name} -n ${name} --repository SECRET --id ${RESTORE.snapshotId}`;
  expect(await command('wake')).toMatchObject(refusal(1, finish));
  expect(await snapshot('create')).toMatchObject(refusal(1, finish));
  expect(new Set(Object.values(await replicas()))).toEqual(new Set([0]));

  // A restore that has replaced nothing can be given up.
  await saveUnfinished(release, 'restore', { ...RESTORE, stage: 'load', mayHaveReplacedData: false });
  await installed.wake();
  expect(await readUnfinished(release, 'restore')).toBeUndefined();
  expect(await world.host.list('leases', name)).toEqual([]);

  // The last stage needs no repository, and this release has no Secret for one.
  await saveUnfinished(release, 'restore', { ...RESTORE, stage: 'start', mayHaveReplacedData: true });
  expect(await snapshot('restore', `--id=${RESTORE.snapshotId}`)).toMatchObject(refusal(0, 'Only starting'));
  expect(await readUnfinished(release, 'restore')).toBeUndefined();
});
