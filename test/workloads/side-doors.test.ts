// Labels, annotations and free-form settings by which a copy could name the host's objects, or show a secret.
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { helmProgram } from '../bundle/programs.js';
import { startWebhook } from '../support/webhook.js';
import { newTenant, useClusters } from '../support/world.js';
import { newWorkloads, startPod, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

it.each(['secret', 'configmap'])("a tenant's Helm release in a %s is no release on the host", async (driver) => {
  const tenant = await newTenant(world);
  tenant.entry.toHost[`${driver}s`] = { selector: { matchLabels: { name: tenant.name } } };
  const home = mkdtempSync(join(tmpdir(), 'vcsync-helm-'));
  onTestFinished(() => rmSync(home, { recursive: true }));
  mkdirSync(join(home, 'chart'));
  writeFileSync(join(home, 'chart/Chart.yaml'), '{ apiVersion: v2, name: app, version: 1.0.0 }');
  const helm = async (side: 'host' | 'virtual', ...args: string[]) => {
    const place = ['-n', tenant.name, '--kubeconfig', world[side].plane.kubeconfig];
    const env = { HOME: home, HELM_DRIVER: driver };
    return (await promisify(execFile)(await helmProgram(), [...args, ...place], { env })).stdout.trim();
  };
  await helm('virtual', 'install', tenant.name, join(home, 'chart'));
  await tenant.sync();
  expect(await tenant.copies(`${driver}s`)).toHaveLength(1);
  expect([await helm('virtual', 'list', '-q'), await helm('host', 'list', '-q')]).toEqual([tenant.name, '']);
});

it("a Service has an ingress controller's annotations translated, or left out with a warning", async () => {
  const tenant = await newWorkloads(world);
  const secret = await tenant.secret('login');
  const annotations = { 'haproxy.org/auth-secret': `${tenant.name}/login`, 'konghq.com/plugins': 'any', note: 'kept' };
  const service = await tenant.service('web', {}, { annotations });
  await tenant.sync();
  const onHost = (await tenant.copyOf(service)).metadata.annotations;
  const { namespace, name } = (await tenant.copyOf(secret)).metadata;
  expect(Object.keys(annotations).map((key) => onHost[key])).toEqual([`${namespace}/${name}`, undefined, 'kept']);
  expect(await tenant.reasons(service)).toEqual([expect.stringContaining('konghq.com/plugins')]);
  await tenant.expectQuietRestart();
});

describe("a storage driver's settings", () => {
  const driver = 'file.csi.azure.com';
  const volume = async (tenant: Workloads, name: string, spec: object, annotations = {}) =>
    tenant.make({
      ...{ apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `${name}-${tenant.name}`, annotations } },
      spec: {
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        csi: { driver, volumeHandle: name },
        ...spec,
      },
    });

  it("name only the tenant's Secrets, in a volume and in a Pod", async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes']);
    tenant.entry.isolation = { allow: { volumeTypes: ['csi'] } };
    const secret = await tenant.secret('key');
    const volumeAttributes = { secretName: 'key', secretNamespace: tenant.name, shareName: 'a' };
    const note = 'volume.kubernetes.io/provisioner-deletion-secret-name';
    const share = await volume(
      tenant,
      'a',
      { csi: { driver, volumeHandle: 'a', volumeAttributes } },
      { [note]: 'any' },
    );
    const pod = await tenant.pod('web', {
      volumes: [{ name: 'v', csi: { driver, volumeAttributes: { secretName: 'key' } } }],
    });
    await tenant.sync();
    const [shareCopy, podCopy, secretCopy] = await Promise.all([share, pod, secret].map(tenant.copyOf));
    const secretName = secretCopy.metadata.name;
    expect(shareCopy.spec.csi.volumeAttributes).toEqual({ ...volumeAttributes, secretName });
    expect(Object.keys(shareCopy.metadata.annotations)).not.toContain(note);
    expect(podCopy.spec.volumes[0].csi.volumeAttributes).toEqual({ secretName });
  });

  it("are refused where they could name the host's", async () => {
    const tenant = await newWorkloads(world, ['persistentvolumes', 'storageclasses']);
    const classWith = async (name: string, parameters: object) => tenant.storageClass(name, { parameters });
    const refused = {
      volumeAttributesClassName: await volume(tenant, 'a', { volumeAttributesClassName: 'gold' }),
      secretNamespace: await classWith('b', { secretNamespace: 'kube-system' }),
      secretNameSPACE: await classWith('c', { secretName: 'a', secretNamespace: 'b', secretNameSPACE: 'kube-system' }),
    };
    await tenant.sync(1);
    for (const [field, object] of Object.entries(refused)) {
      expect(await tenant.copyOf(object)).toBeUndefined();
      expect(await tenant.reasons(object)).toEqual([expect.stringContaining(field)]);
    }
  });
});

it('a slice that is made again with names for addresses leaves no copy with the old ones', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  await tenant.service('db');
  await tenant.sync();
  await startPod(world.host, await tenant.copyOf(pod), 'Running', '192.0.2.9');
  const slice = async (addressType: string, address: string) =>
    tenant.make({
      ...{
        apiVersion: 'discovery.k8s.io/v1',
        kind: 'EndpointSlice',
        addressType,
        endpoints: [{ addresses: [address] }],
      },
      metadata: { name: 'db', labels: { 'kubernetes.io/service-name': 'db' } },
    });
  const first = await slice('IPv4', '192.0.2.9');
  await tenant.sync();
  expect(await tenant.copies('endpointslices')).toHaveLength(1);
  await world.virtual.delete(first);
  const second = await slice('FQDN', 'db.example.test');
  await tenant.sync(1);
  expect(await tenant.copies('endpointslices')).toEqual([]);
  expect(await tenant.reasons(second)).toEqual([expect.stringContaining('use IP addresses')]);
});

describe("a Secret's value", () => {
  it('is not copied in an annotation where a tool has repeated it', async () => {
    const tenant = await newTenant(world);
    const metadata = { annotations: { 'openshift.io/token-secret.value': 'made-up-token' } };
    const secret = await tenant.secret('login', { metadata, stringData: { token: 'made-up-token' } });
    await tenant.sync();
    expect(JSON.stringify((await tenant.copyOf(secret)).metadata)).not.toContain('made-up-token');
  });

  it.each([403, 500])("is hidden in a webhook's %i to an edit that is copied back", async (code) => {
    const tenant = await newTenant(world);
    tenant.entry.toHost.secrets.onDrift = 'copyBack';
    const secret = await tenant.secret('login', { stringData: { password: 'first-value' } });
    await tenant.sync();
    await world.host.patch(await tenant.copyOf(secret), { data: { password: btoa('second-value') } });
    await startWebhook(world.virtual, {
      resources: ['secrets'],
      rule: ({ namespace, object }) =>
        namespace === tenant.name ? { deny: `cannot check ${atob(object.data.password)}`, code } : undefined,
    });
    const { stdout, stderr } = await tenant.command('sync');
    expect(stdout + stderr).toContain('cannot check (hidden)');
    expect(stdout + stderr).not.toContain('second-value');
  });
});
