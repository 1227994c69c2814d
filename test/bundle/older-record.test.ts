import { expect, it, onTestFinished } from 'vitest';
import { bundleRecord } from '../../src/bundle/controller/history.js';
import { apiOf } from '../support/api.js';
import { startProxy } from '../support/proxy.js';
import { uniqueName, useClusters } from '../support/world.js';
import { newKept, settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

const RENAMED = { 'configmaps/settings': 'settings-hash' };

/** A bundle's record, reached through a proxy, which has had a name from `create-first` since its `older` version. */
async function recordWithNewName() {
  const { host } = world;
  const proxy = await startProxy(host.plane);
  const { cluster } = await apiOf(Object.create(host.plane, { kubeconfig: { value: proxy.kubeconfig } }));
  onTestFinished(async () => {
    cluster.close();
    await proxy.close();
  });
  const tenant: any = { name: uniqueName('t'), hostNamespace: 'default' };
  const bundle: any = { name: 'base' };
  const record = bundleRecord(cluster, tenant, bundle);
  const secret = async () => host.get('secrets', 'default', record.name.name);
  await record.update(() => undefined);
  const older = await secret();
  await record.update((draft) => Object.assign(draft.names, RENAMED));
  const answerOnceWith = (body: object) => proxy.on({ verb: 'get', resource: 'secrets' }, { body, times: 1 });
  return { record, other: bundleRecord(host.cluster, tenant, bundle), secret, older, answerOnceWith };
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
