// The fixtures are the etcd values of two clusters that the first release had brought in sync, stored as JSON with
// `--storage-media-type=application/json`. They have copies, imports, a tenant's record and a bundle's record. Never
// regenerate them with a later release: they stand for what users have stored.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });
const SIDES = ['host', 'virtual'] as const;
const USER = 'upgraded';
const fixture = (name: string) => JSON.parse(readFileSync(`test/fixtures/format-1/${name}.json`, 'utf8'));

let configFile: string;
const seen = { host: 0, virtual: 0 };

beforeAll(async () => {
  const config = fixture('config');
  for (const side of SIDES) {
    const { plane } = world[side];
    const values = Object.entries(fixture(side)).map(
      ([key, object]) => [key, Buffer.from(JSON.stringify(object)).toString('base64')] as const,
    );
    await plane.restore(new Map(values));
    const kubeconfig = await plane.kubeconfigFor(USER, { groups: ['system:masters'] });
    (side === 'host' ? config.host : config.tenants[0]).kubeconfig = kubeconfig;
  }
  configFile = world.sandbox.addFile('format-1.json', JSON.stringify(config));
});

/** Runs `sync`, and returns its report and the writes that it sent. */
async function sync() {
  const { json } = await vcsync(['sync', '-c', configFile, '-o', 'json']);
  const writes = [];
  for (const side of SIDES) {
    const all = await world[side].writes(USER);
    writes.push(...all.slice(seen[side]).map((write) => `${side}: ${write}`));
    seen[side] = all.length;
  }
  return { report: json, writes };
}

it('takes over a tenant of format version 1 with the writes that are new since then, and still reports its problems', async () => {
  // That release did not show a refused Pod's reasons in its status, and gave the Pods on the host no owner.
  expect((await sync()).writes.sort()).toEqual([
    'host: create secrets vcsync.pod-owner.golden',
    'host: patch pods job-golden-golden-am5encokdti',
    'host: patch pods waiting-golden-golden-nah5eckjn5d',
    'host: patch pods web-golden-golden-aear4v5gzaz',
    'virtual: patch pods/status refused',
  ]);
  const { report, writes } = await sync();
  expect(writes).toEqual([]);
  expect(report).toMatchObject({ unchanged: 19, errors: [] });
  expect(report.changes.map(({ action, kind, source }: any) => `${action} ${kind} ${source.name}`)).toEqual([
    'refused Endpoints db',
    'refused Pod refused',
    'blocked StorageClass golden-blocked',
  ]);
});

it('patches and deletes the copies of that version under their stored names', async () => {
  const { virtual } = world;
  await virtual.patch(await virtual.get('configmaps', 'golden', 'settings'), { data: { a: '2' } });
  await virtual.delete(await virtual.get('storageclasses', undefined, 'golden-renamed'));
  expect((await sync()).writes.sort()).toEqual([
    'host: delete storageclasses golden-renamed-golden-cr2crucakso-jqt3lz6bvq3',
    'host: patch configmaps settings-golden-golden-x7ul4ozrjbv',
    'host: update secrets vcsync.tenant.golden',
  ]);
});
