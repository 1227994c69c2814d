import { expect, it, onTestFinished } from 'vitest';
import { bundleRecord } from '../../src/bundle/controller/history.js';
import { RecordStore } from '../../src/converge/record/store.js';
import type { Cluster } from '../../src/kube/client/cluster.js';
import { apiOf } from '../support/api.js';
import { startProxy } from '../support/proxy.js';
import { uniqueName, useClusters } from '../support/world.js';
import { newKept, settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

const RENAMED = { 'configmaps/settings': 'settings-hash' };

const bundleRecordIn = (cluster: Cluster, name: string) =>
  bundleRecord(cluster, { name, hostNamespace: 'default' } as any, { name: 'base' } as any);
const tenantRecordIn = (cluster: Cluster, name: string) => new RecordStore(cluster, { namespace: 'default', name });

/** A record, reached through a proxy, which has had a name from `create-first` since its `older` version. */
async function recordWithNewName(recordIn = bundleRecordIn) {
  const { host } = world;
  const proxy = await startProxy(host.plane);
  const { cluster } = await apiOf(Object.create(host.plane, { kubeconfig: { value: proxy.kubeconfig } }));
  onTestFinished(async () => {
    cluster.close();
    await proxy.close();
  });
  const name = uniqueName('t');
  const record = recordIn(cluster, name);
  const secret = async () => host.get('secrets', 'default', record.name.name);
  await record.update(() => undefined);
  const older = await secret();
  await record.update((draft) => Object.assign(draft.names, RENAMED));
  const answerOnceWith = (body: object) => proxy.on({ verb: 'get', resource: 'secrets' }, { body, times: 1 });
  return { record, other: recordIn(host.cluster, name), secret, older, answerOnceWith };
}

it('does not return to the previous commit when the host answers with an older version of the record', async () => {
  const kept = await newKept(world, [settings('1')], { pollInterval: 0 });
  const proxy = await kept.proxy('host');
  const { runs, errors } = await kept.keep();
  const older = await world.host.get('secrets', kept.name, kept.recordName);
  kept.commit([settings('2')]);
  await kept.about('trigger');
  await expect.poll(() => runs).toHaveLength(2);
  await kept.writes();

  const rule = proxy.on({ verb: 'get', name: kept.recordName }, { body: older });
  await world.host.patch(older, { metadata: { labels: { touched: 'yes' } } });
  await expect.poll(async () => errors.length > 0 || (await kept.value()) !== '2').toBe(true);
  expect(await kept.objectWrites()).toEqual([]);

  rule.release();
  kept.commit([settings('3')]);
  await kept.about('trigger');
  await expect.poll(kept.value).toBe('3');
});

it("stores a bundle's state again after a restore of the host, and then follows other writers again", async () => {
  const { record, other, secret, older, answerOnceWith } = await recordWithNewName();
  // The newest version that the store has seen is from a revision that the host has not reached.
  const newest = await secret();
  answerOnceWith({ ...newest, metadata: { ...newest.metadata, resourceVersion: '999999999999' } });
  await record.load();
  await world.host.patch(older, { data: older.data });

  await record.refresh();
  await other.load();
  expect(other.state.names).toEqual(RENAMED);

  await other.update((draft) => (draft.names = {}));
  await record.refresh();
  expect(record.state.names).toEqual({});
});

it("takes an older version of a tenant's record only if the host has really gone back to it", async () => {
  const { record, secret, older, answerOnceWith } = await recordWithNewName(tenantRecordIn);
  answerOnceWith(older);
  await expect(record.refresh()).rejects.toMatchObject({ code: 409 });
  expect(record.state.names).toEqual(RENAMED);

  const newest = await secret();
  answerOnceWith({ ...newest, metadata: { ...newest.metadata, resourceVersion: '999999999999' } });
  await record.load();
  const restored = await world.host.patch(older, { data: older.data });
  await record.refresh();
  expect(record.state.names).toEqual({});
  expect(await secret()).toEqual(restored);
});
