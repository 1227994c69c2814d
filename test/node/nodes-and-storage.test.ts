import { expect, it, onTestFinished } from 'vitest';
import { IDLE, newNamespace, pod, podSpec, service, sharedTenant, WITH_NODE, workload } from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';

const tenant = sharedTenant();

const claim = (name: string) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});

const READ_SIGNING_KEYS = `
  const read = (file) => fs.readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/' + file, 'utf8');
  const options = { ca: read('ca.crt'), agent: false, headers: { authorization: 'Bearer ' + read('token') } };
  const get = (url) => new Promise((resolve) => https.get(url, options, resolve)).then(require('stream/consumers').json);
  get('https://kubernetes.default.svc/.well-known/openid-configuration')
    .then(({ jwks_uri }) => get(jwks_uri))
    .then(({ keys }) => console.log(keys.length));`;

it('nodes have facts, tokens can be verified, and a PVC with no class grows', async () => {
  const kubectl = await newNamespace(tenant);
  const [hostNode] = await tenant.host.list('nodes');
  const nodeSelector = { 'kubernetes.io/arch': hostNode.metadata.labels['kubernetes.io/arch'] };
  await kubectl.create(workload('DaemonSet', 'agent', podSpec(WITH_NODE, { nodeSelector }), { replicas: undefined }));

  const { status } = await kubectl.get('node', hostNode.metadata.name);
  expect(status.addresses).toContainEqual(hostNode.status.addresses.find(({ type }: any) => type === 'InternalIP'));
  expect(status.nodeInfo).toMatchObject({ kubeletVersion: hostNode.status.nodeInfo.kubeletVersion, bootID: '' });
  await expect.poll(async () => (await kubectl.get('daemonset', 'agent')).status.numberReady).toBe(1);
  expect(Number(await kubectl.exec('daemonset/agent', 'node', '-e', READ_SIGNING_KEYS))).toBeGreaterThan(0);

  const hostClass = (await tenant.host.list('storageclasses')).find(
    ({ metadata }) => metadata.annotations?.['storageclass.kubernetes.io/is-default-class'] === 'true',
  );
  const { name } = hostClass.metadata;
  const setExpansion = async (allowVolumeExpansion: boolean | null) =>
    tenant.host.run('patch', 'storageclass', name, '-p', JSON.stringify({ allowVolumeExpansion }));
  onTestFinished(async () => {
    await setExpansion(hostClass.allowVolumeExpansion ?? null);
  });
  await setExpansion(true);
  await expect.poll(async () => (await kubectl.get('storageclass', name)).allowVolumeExpansion).toBe(true);
  await kubectl.create(claim('data'));
  await expect.poll(async () => (await kubectl.get('pvc', 'data')).status.phase).toBe('Bound');
  await kubectl.run(
    'patch',
    'pvc',
    'data',
    '-p',
    JSON.stringify({ spec: { resources: { requests: { storage: '2Gi' } } } }),
  );
  await expect
    .poll(async () => (await tenant.copyOf('pvc', kubectl.namespace, 'data')).spec)
    .toMatchObject({ storageClassName: name, resources: { requests: { storage: '2Gi' } } });

  await expectInvisibleRestart(tenant);
});

it('the deletion of a busy namespace logs no error', async () => {
  const kubectl = await newNamespace(tenant);
  const [syncer] = await tenant.podsOf('syncer');
  const logs = async () => (await tenant.host.run('logs', syncer.metadata.name)).trim().split('\n');
  const earlier = (await logs()).length;
  const gated = podSpec(IDLE, { schedulingGates: [{ name: 'test' }] });
  await kubectl.create(service('late'), claim('data'), pod('running', podSpec(IDLE)), pod('late', gated));
  await expect.poll(async () => tenant.copyOf('pods', kubectl.namespace, 'late')).toBeDefined();
  // These Pods still need their tokens, and an Event each, when the namespace stops accepting both.
  const tolerations = [{ key: 'dropped-with-an-event', operator: 'Exists' }];
  await kubectl.create(workload('Deployment', 'many', { ...gated, tolerations }, { replicas: 30 }));
  await kubectl.run('delete', 'namespace', kubectl.namespace, '--wait=false');
  // This Pod then needs a Binding, unless it has already been deleted.
  await kubectl.attempt('patch', 'pod', 'late', '-p', JSON.stringify({ spec: { schedulingGates: null } }));
  await kubectl.run('wait', '--for=delete', '--timeout=120s', `namespace/${kubectl.namespace}`);

  const entries = (await logs()).slice(earlier).map((line) => JSON.parse(line));
  expect(entries.filter(({ level }) => level !== 'info')).toEqual([]);
});
