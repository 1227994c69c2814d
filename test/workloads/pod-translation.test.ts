import { describe, expect, it } from 'vitest';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { newWorkloads, startPod } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

describe('a Pod with a subdomain', () => {
  const resources = { requests: { cpu: '1', memory: '1Gi' }, limits: { cpu: '1', memory: '1Gi' } };

  it('gets an init container for /etc/hosts, which keeps its QoS class and which the tenant never sees', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.hostsFileImage = 'sh:1';
    const own = { name: 'own', mountPath: '/etc/hosts' };
    const pod = await tenant.pod('db-0', {
      subdomain: 'db',
      containers: [
        { name: 'app', image: 'app:1', resources },
        { name: 'other', image: 'app:1', resources, volumeMounts: [own] },
      ],
      volumes: [{ name: 'own', emptyDir: {} }],
    });
    await tenant.sync();

    const copy = await tenant.copyOf(pod);
    const [{ name, command }] = copy.spec.initContainers;
    expect(command).toContain(`db-0.db.${tenant.name}.svc.cluster.local`);
    expect(copy.status.qosClass).toBe('Guaranteed');
    const hostsMounts = ({ volumeMounts }: any) => volumeMounts.filter((one: any) => one.mountPath === '/etc/hosts');
    expect(copy.spec.containers.map(hostsMounts)).toEqual([
      [{ name, mountPath: '/etc/hosts', subPath: 'hosts' }],
      [own],
    ]);

    await startPod(world.host, copy);
    const ended = {
      name,
      image: 'sh:1',
      imageID: '',
      ready: true,
      restartCount: 0,
      state: { terminated: { exitCode: 0 } },
    };
    await world.host.setStatus(copy, { initContainerStatuses: [ended] });
    await tenant.sync();
    expect((await world.virtual.read(pod)).status.initContainerStatuses).toBeUndefined();
    tenant.entry.hostsFileImage = 'sh:2';
    await tenant.expectQuietRestart();
  });

  it('gets no Linux init container on Windows', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.hostsFileImage = 'sh:1';
    const pod = await tenant.pod('db-0', { subdomain: 'db', nodeSelector: { 'kubernetes.io/os': 'windows' } });
    await tenant.sync();
    expect((await tenant.copyOf(pod)).spec.initContainers).toBeUndefined();
  });

  it('is left as it is if it was created before the image was configured', async () => {
    const tenant = await newWorkloads(world);
    await tenant.pod('db-0', { subdomain: 'db' });
    await tenant.sync();
    tenant.entry.hostsFileImage = 'sh:1';
    await tenant.expectQuietRestart();
  });
});

describe("a DaemonSet's Pod", () => {
  it.each([[[]], [['*']]])('never tolerates a cordon, and is not warned of that, if %j is allowed', async (allowed) => {
    const tenant = await newWorkloads(world);
    tenant.entry.isolation = { allow: { tolerations: allowed } };
    await tenant.service('dns');
    const tolerations = ['unschedulable', 'disk-pressure', 'memory-pressure', 'pid-pressure'].map((name) => ({
      ...{ key: `node.kubernetes.io/${name}`, operator: 'Exists', effect: 'NoSchedule' },
    }));
    const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', uid: '1', controller: true }];
    const pod = await tenant.pod('agent', { tolerations }, { ownerReferences });
    await tenant.sync();

    const keys = (await tenant.copyOf(pod)).spec.tolerations.map(({ key }: any) => key);
    expect(keys).not.toContain('node.kubernetes.io/unschedulable');
    expect(keys.includes('node.kubernetes.io/disk-pressure')).toBe(allowed.length > 0);
    expect(await tenant.reasons(pod)).toEqual([]);
    await tenant.expectQuietRestart();
  });
});

describe('an ephemeral container that the host refuses', () => {
  it('ends with the reason, holds up no other, and leaves the Pod in sync', async () => {
    const tenant = await newWorkloads(world);
    await tenant.service('dns');
    const pod = await tenant.pod('web');
    await tenant.sync();
    const copy = await startPod(world.host, await tenant.copyOf(pod));
    const deniesOneImage = ({ object }: any) =>
      JSON.stringify(object.spec.ephemeralContainers).includes('banned:1') ? { deny: 'this image is banned' } : {};
    await startWebhook(world.host, {
      resources: ['pods/ephemeralcontainers'],
      operations: ['UPDATE'],
      rule: deniesOneImage,
    });
    const ephemeralContainers = [
      { name: 'first', image: 'banned:1' },
      { name: 'second', image: 'sh:1' },
    ];
    await world.virtual.patch(pod, { spec: { ephemeralContainers } }, 'kubectl', 'ephemeralcontainers');
    await tenant.sync();

    expect((await world.host.read(copy)).spec.ephemeralContainers).toMatchObject([{ name: 'second' }]);
    const terminated = { reason: 'Refused', message: expect.stringContaining('this image is banned') };
    const { status } = await world.virtual.read(pod);
    expect(status).toMatchObject({
      phase: 'Running',
      ephemeralContainerStatuses: [{ name: 'first', state: { terminated } }],
    });
    expect(await tenant.reasons(pod)).toEqual([
      expect.stringMatching(/^Refused: the ephemeral container first .*banned/),
    ]);
    expect((await tenant.command('status')).status).toBe(0);
    await tenant.expectQuietRestart();
  });
});

it('a forbidden ephemeral container does not keep its Pod from getting a copy', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  const ephemeralContainers = [{ name: 'root', image: 'sh:1', securityContext: { privileged: true } }];
  await world.virtual.patch(pod, { spec: { ephemeralContainers } }, 'kubectl', 'ephemeralcontainers');
  await tenant.sync();

  expect((await tenant.copyOf(pod)).spec.ephemeralContainers).toBeUndefined();
  const { status } = await world.virtual.read(pod);
  expect(status.ephemeralContainerStatuses).toMatchObject([{ state: { terminated: { reason: 'Refused' } } }]);
});
