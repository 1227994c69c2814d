import { describe, expect, it } from 'vitest';
import { NO_WRITES, useClusters } from '../support/world.js';
import { newWorkloads, playHost } from './fixtures.js';

const world = useClusters({ host: { controllerManager: ['disruption'] }, virtual: { controllerManager: true } });

describe("under the tenant's real controller manager, with only the rights that vcsync rbac prints", () => {
  it('a Deployment, a StatefulSet with claims and a Job finish, a restart sends nothing, and deletion follows', async () => {
    const tenant = await newWorkloads(world);
    // All of the tenant's cluster, as the preset has it.
    tenant.entry.toHost = { pdb: {} };
    playHost(world.host, tenant.name);
    await tenant.service('dns', { selector: { app: 'dns' }, ports: [{ port: 53, protocol: 'UDP' }] });
    await tenant.configMap('settings', { data: { mode: 'on' } });
    const syncer = await tenant.run();
    const workload = async (apiVersion: string, kind: string, app: string, spec: any, podSpec: any = {}) => {
      const containers = [{ name: 'app', image: 'app:1', envFrom: [{ configMapRef: { name: 'settings' } }] }];
      const selector = kind === 'Job' ? undefined : { matchLabels: { app } };
      return tenant.make({
        apiVersion,
        kind,
        metadata: { name: app },
        spec: { selector, template: { metadata: { labels: { app } }, spec: { containers, ...podSpec } }, ...spec },
      });
    };
    const volumeClaimTemplates = [
      {
        metadata: { name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      },
    ];
    const web = await workload('apps/v1', 'Deployment', 'web', { replicas: 2 });
    const db = await workload('apps/v1', 'StatefulSet', 'db', { replicas: 2, serviceName: 'db', volumeClaimTemplates });
    const job = await workload('batch/v1', 'Job', 'once', {}, { restartPolicy: 'Never' });
    await tenant.service('web', { selector: { app: 'web' } });

    const statusOf = (object: any) => async () => (await world.virtual.read(object)).status;
    await expect.poll(statusOf(web)).toMatchObject({ availableReplicas: 2 });
    await expect.poll(statusOf(db)).toMatchObject({ readyReplicas: 2 });
    await expect.poll(statusOf(job)).toMatchObject({ succeeded: 1, completionTime: expect.any(String) });
    const phases = (resource: string) => async () =>
      (await world.virtual.list(resource)).map(({ status }) => status.phase);
    await expect.poll(phases('pvc')).toEqual(['Bound', 'Bound']);
    await expect.poll(phases('pv')).toEqual(['Bound', 'Bound']);
    await expect
      .poll(async () => (await world.virtual.get('endpoints', tenant.name, 'web'))?.subsets?.[0].addresses?.length)
      .toBe(2);
    const budget = await tenant.make({
      ...{ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'web' } },
      spec: { selector: { matchLabels: { app: 'web' } }, maxUnavailable: 1 },
    });
    // Or no node of the host could be drained.
    await expect.poll(async () => (await tenant.copyOf(budget))?.status.disruptionsAllowed).toBe(1);
    await expect.poll(async () => (await tenant.command('plan', '--exit-code')).status).toBe(0);
    expect(syncer.logs().filter(({ level }) => level !== 'info')).toEqual([]);
    await syncer.stop('SIGKILL');

    const uids = async () => (await tenant.copies('pods')).map(({ metadata }) => metadata.uid);
    const before = await uids();
    await tenant.writes();
    const again = await tenant.run();
    const { host, virtual } = await tenant.writes();
    expect({ host, virtual: virtual.filter((write) => !write.includes(' leases ')) }).toEqual(NO_WRITES);
    expect([before.length, await uids()]).toEqual([5, before]);
    const { json } = await tenant.command('status', '-o', 'json');
    expect(json.tenants[0].kinds.find(({ kind }: any) => kind === 'Pod')).toMatchObject({
      inSync: 5,
      pending: 0,
      blocked: 0,
      refused: 0,
    });

    for (const object of [web, db, job]) await world.virtual.delete(object);
    await expect.poll(async () => world.virtual.list('pods')).toEqual([]);
    await expect
      .poll(async () => [
        await tenant.copies('pods'),
        await tenant.copies('secrets'),
        await tenant.copies('cm'),
        await world.virtual.list('nodes'),
      ])
      .toEqual([[], [], [], []]);
    expect(await tenant.copies('pvc')).toHaveLength(2);
    expect(again.logs().filter(({ level }) => level !== 'info')).toEqual([]);
  });
});
