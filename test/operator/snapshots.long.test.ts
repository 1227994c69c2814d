import { beforeAll, beforeEach, expect, it, onTestFinished } from 'vitest';
import { RecordStore } from '../../src/converge/record/store.js';
import { recordName } from '../../src/mirror/mapping/names.js';
import { Release } from '../../src/release/release.js';
import { listWorkloads, restoreReplicas, scaleToZero } from '../../src/release/sleep/workloads.js';
import { recordSnapshot } from '../../src/release/snapshot/last-snapshot.js';
import { startProxy, type FaultProxy } from '../support/proxy.js';
import { useClusters } from '../support/world.js';
import { conditionOf, newClass, OPERATOR_USER, prepareHost, startOperator, tenantIn } from './operator.js';

const world = useClusters({ host: {} });
let proxy: FaultProxy;

beforeAll(async () => prepareHost(world.host));
beforeEach(async () => {
  proxy = await startProxy(world.host.plane, { user: OPERATOR_USER, groups: [] });
  const operator = await startOperator(world.host, proxy.kubeconfig);
  onTestFinished(async () => {
    await operator.stop('SIGTERM');
    await proxy.close();
  });
});

async function readyTenant(tenantClass: any) {
  const tenant = await tenantIn(world.host);
  await tenant.create(tenantClass);
  await tenant.becomesReady();
  const release = new Release(world.host.cluster, tenant.namespace, 'dev');
  return {
    ...tenant,
    release,
    replicas: async () => (await tenant.workloads()).map(({ spec }) => spec.replicas),
    /** Does what a snapshot command does, and returns its ConfigMap. */
    async stopFor(operation: string) {
      const metadata = {
        namespace: tenant.namespace,
        name: `dev-${operation}`,
        labels: { 'vcsync.io/release': 'dev' },
      };
      const configMap = await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
      for (const workload of await listWorkloads(release)) await scaleToZero(release, workload);
      return configMap;
    },
  };
}

it("installs a class's schedule, shows the last snapshot, and deletes a Tenant during its restore", async () => {
  const { host } = world;
  const snapshots = { schedule: '@daily', repository: 'backups', quiesce: true };
  const tenant = await readyTenant(await newClass(host, { values: { snapshots } }));
  const { namespace } = tenant;
  expect((await tenant.get('cronjobs', 'snapshot')).spec).toMatchObject({ schedule: '@daily', suspend: false });

  const onHost = { name: (await tenant.read()).status.tenantName, hostNamespace: namespace };
  await new RecordStore(host.cluster, recordName(onHost)).update(() => undefined);
  const lastSnapshot = { id: 'first', createdAt: '2026-01-01T03:00:00.000Z' };
  await recordSnapshot({ release: tenant.release, tenant: onHost }, { ...lastSnapshot, unreadVolumes: [] });
  await expect
    .poll(async () => (await tenant.read()).status.lastSnapshot)
    .toEqual({ ...lastSnapshot, unreadVolumeCount: 0 });

  const restore = await tenant.stopFor('restore');
  await tenant.reaches('Ready', 'Restoring');
  const labels = { 'vcsync.io/release': 'dev', 'vcsync.io/component': 'snapshot' };
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'restic', image: 'vcsync' }] } };
  await host.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { namespace, name: 'left', labels },
    spec: { template },
  });
  await tenant.delete();
  expect(await host.read(restore)).toBeUndefined();
  expect([...(await host.list('jobs', namespace)), ...(await host.list('cronjobs', namespace))]).toEqual([]);
});

it('applies no change during a restore, and applies it afterwards', async () => {
  const tenant = await readyTenant(await newClass(world.host, { allow: { sizes: { large: { replicas: 2 } } } }));
  const restore = await tenant.stopFor('restore');
  await tenant.edit({ size: 'large' });
  expect((await tenant.reaches('Applied', 'Restoring')).message).toContain('the ConfigMap dev-restore');
  expect(conditionOf(await tenant.read(), 'Stalled').status).toBe('False');
  expect(await tenant.replicas()).toEqual([0, 0, 0]);

  await world.host.delete(restore);
  await tenant.becomesReady();
  expect(await tenant.replicas()).toEqual([1, 2, 1]);
});

it('does not undo the scaling of a command that starts during a repair', async () => {
  const tenant = await readyTenant(await newClass(world.host));
  const { namespace } = tenant;
  // The repair reads its stored manifests after the reconcile has looked for the ConfigMaps.
  const repair = proxy.hold({ verb: 'get', name: `vcsync.release.${namespace}.dev` }, { times: 1 });
  await world.host.delete(await tenant.get('services', 'gateway'));
  await expect.poll(() => repair.hits.length).toBe(1);
  await tenant.stopFor('quiesce');
  proxy.clearRequests();
  repair.release();

  await tenant.reaches('Ready', 'Quiesced');
  expect(await tenant.replicas()).toEqual([0, 0, 0]);
  expect(proxy.requests(({ write, resource = '' }) => write && /deployments|statefulsets/.test(resource))).toEqual([]);
  expect(await tenant.eventReasons()).not.toContain('ApplyFailed');
});

it('neither fails a rollout nor passes a paused one because of a quiesced snapshot', async () => {
  const { host } = world;
  const tenantClass = await newClass(host, { rollout: { timeoutSeconds: 3600 } });
  const tenant = await readyTenant(tenantClass);
  await host.patch(tenantClass, { spec: { values: { replicas: 2 } } });
  await expect.poll(async () => (await tenant.read()).status.updateStartedAt).toBeDefined();
  await tenant.reaches('Ready', 'Updating');
  const quiesce = await tenant.stopFor('quiesce');
  await expect.poll(async () => conditionOf(await host.read(tenantClass), 'Ready').reason).toBe('RolloutComplete');

  await host.patch(tenantClass, { spec: { values: { replicas: 3 }, rollout: { maxConcurrent: 0 } } });
  for (const workload of await listWorkloads(tenant.release)) await restoreReplicas(tenant.release, workload);
  await tenant.runPods();
  await host.delete(quiesce);
  await tenant.reaches('Applied', 'RolloutPaused');
  expect(await tenant.replicas()).toEqual([1, 2, 1]);
});
