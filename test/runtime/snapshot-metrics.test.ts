import { expect, it } from 'vitest';
import { Release } from '../../src/release/release.js';
import { recordSnapshot } from '../../src/release/snapshot/last-snapshot.js';
import { newTenant, useClusters } from '../support/world.js';

const world = useClusters({ host: {}, virtual: {} });

it('says when a snapshot is due, from the first start and then from the newest snapshot', async () => {
  const tenant = await newTenant(world);
  tenant.entry.snapshots = { maxAge: '1h' };
  const run = await tenant.run();
  const { name, hostNamespace } = tenant.entry;
  const gauges = async () => {
    const { text } = await run.fetch('/metrics');
    const read = (metric: string) =>
      new RegExp(`^vcsync_${metric}_timestamp_seconds\\{.*\\} (.*)$`, 'm').exec(text)?.[1];
    return { last: read('last_snapshot'), due: read('snapshot_due') };
  };
  const { metadata } = await world.host.get('secrets', hostNamespace, `vcsync.tenant.${name}`);
  expect(await gauges()).toEqual({
    last: undefined,
    due: String(Date.parse(metadata.creationTimestamp) / 1000 + 3600),
  });

  const ctx = { release: new Release(world.host.cluster, hostNamespace, name), tenant: { name, hostNamespace } };
  const reasons = ['it is ReadWriteOncePod, and a Pod uses it', 'it is not bound to a volume', 'it is being deleted'];
  const unreadVolumes = reasons.map((reason, index) => ({ namespace: 'shop', name: `data-${index}`, reason }));
  await recordSnapshot(ctx, { id: 'newer', unreadVolumes, createdAt: new Date(2_000_000).toISOString() });
  await recordSnapshot(ctx, { id: 'older', unreadVolumes: [], createdAt: new Date(1_000_000).toISOString() });
  await expect.poll(gauges).toEqual({ last: '2000', due: '5600' });
  expect((await run.fetch('/metrics')).text).toMatch(/^vcsync_last_snapshot_unread_volumes\{.*\} 1$/m);
});
