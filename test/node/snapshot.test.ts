// Follows docs/guides/snapshots.md. The tests run in order, and each builds on the one before.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, inject, it, onTestFailed } from 'vitest';
import { fetchIn, IDLE, pod, podSpec, server, service, shell, statefulSet } from './fixtures.js';
import { guideAt } from './guide.js';
import { run, start, VCSYNC } from './programs.js';
import { startRepositoryServer } from './repository-server.js';
import { IMAGE, tenantNamed, uniqueName, type Tenant } from './tenant.js';

const { folder } = inject('shared');
const [original, clone] = [tenantNamed(uniqueName('snap'), folder), tenantNamed(uniqueName('clone'), folder)];
const guide = guideAt('docs/guides/snapshots.md', folder, { 'team-a': original.name, staging: clone.name });
const shop = original.in('shop');
const stops: (() => Promise<unknown>)[] = [];

const snapshotCommand = (action: string, ...flags: string[]) => [
  ...[...VCSYNC, 'snapshot', action, original.name, '-n', original.name, '--repository=backups', ...flags],
];
const connect = async (tenant: Tenant) => stops.push((await tenant.connect()).stop);
const job = (name: string, container: object) => ({
  ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name } },
  spec: { backoffLimit: 0, template: { spec: podSpec(container, { restartPolicy: 'Never' }) } },
});
const claim = (name: string) => ({
  ...{ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name } },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});
const ingress = {
  ...{ apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', metadata: { name: 'db' } },
  spec: { defaultBackend: { service: { name: 'db', port: { number: 80 } } }, rules: [{ host: 'shop.example.com' }] },
};
const write = async (tenant: Tenant, script: string) => tenant.in('shop').exec('db-0', 'sh', '-c', script);
const hostPodUids = async (tenant: Tenant) =>
  (await tenant.host.list('pods', '-l', '!vcsync.io/snapshot-job')).map(({ metadata }) => metadata.uid);

/** Waits for the Pods, and reads the volume's file through DNS and the Service. */
async function served(tenant: Tenant): Promise<string> {
  const kubectl = tenant.in('shop');
  await kubectl.run('wait', '--for=create', '--timeout=240s', 'pod/db-0');
  await kubectl.ready('db-0', 'client');
  await tenant.dnsIsUp();
  let text = '';
  await expect.poll(async () => (text = await fetchIn(kubectl, 'client', 'http://db/order'))).toBeTruthy();
  return text;
}

async function expectNothingBlocked({ name }: Tenant, except = 0) {
  const summary = async () => JSON.parse(await run([...VCSYNC, 'list', '-n', name, '-o', 'json'])).releases[0];
  await expect.poll(summary).toMatchObject({ ready: true, problems: { blocked: except, failedBundles: 0 } });
  expect((await summary()).brake).toBeUndefined();
}

const diagnoseOnFailure = (tenant: Tenant) => onTestFailed(async () => console.log(await tenant.diagnosis()));

beforeAll(async () => {
  const repository = await startRepositoryServer();
  stops.push(async () => repository.stop());
  const [, image, tag] = /^(.*):([^:/]+)$/.exec(IMAGE)!;
  const values = { tenant: { toHost: { ingresses: {} } } };
  guide.writeFile('team-a.yaml', JSON.stringify({ image: { repository: image, tag }, ...values }));
  const variables = Object.entries(repository.variables());
  guide.writeFile('restic.env', variables.map(([name, value]) => `${name}=${value}\n`).join(''));
  await original.createNamespace();
  await original.install(values);
  await connect(original);
  await shop.run('create', 'namespace', 'shop');
  await shop.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  const database = statefulSet('db');
  database.spec.template.spec = podSpec({
    ...server('true', '/data'),
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  });
  await shop.create(
    { ...database, spec: { ...database.spec, replicas: 1 } },
    ...[service('db'), ingress, pod('client', podSpec(IDLE)), job('migrate', shell('true')), job('import', IDLE)],
  );
  await shop.run('wait', '--for=condition=Complete', '--timeout=240s', 'job/migrate');
  await shop.ready('db-0', 'client');
  await write(original, 'echo one >/data/order; echo key >/data/private; chmod 600 /data/private');
});
afterAll(async () => {
  for (const stop of stops) await stop();
  await Promise.all([original.remove(), clone.remove()]);
});

it('takes a live and a quiesced snapshot, but none where a root Job is forbidden', async () => {
  diagnoseOnFailure(original);
  await guide.follow('Name the repository');
  const setLevel = async (level: string) =>
    original.host.run(
      'label',
      '--overwrite',
      'namespace',
      original.name,
      `pod-security.kubernetes.io/enforce=${level}`,
    );
  const running = await hostPodUids(original);
  await setLevel('restricted');
  const refused = await start(snapshotCommand('create', '--quiesce')).ended;
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('root') });
  await setLevel('baseline');

  await guide.follow('Take a snapshot');
  expect(await hostPodUids(original)).toEqual(expect.arrayContaining(running));
  await guide.follow('Take a snapshot', 1);
  expect(await served(original)).toBe('one');
  const { snapshots } = JSON.parse(await run(snapshotCommand('list', '-o', 'json')));
  const volumes = [{ namespace: 'shop', name: 'data-db-0' }];
  expect(snapshots).toMatchObject([false, true].map((quiesced) => ({ quiesced, volumes, unreadVolumes: [] })));
});

it('leaves the tenant as it was after a wrong password, or without a yes', async () => {
  const running = await hostPodUids(original);
  const { data } = await original.host.get('secret', 'backups');
  const wrong = { ...data, RESTIC_PASSWORD: btoa('not-the-password') };
  await original.host.create({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'wrong' }, data: wrong });
  const refused = await start(snapshotCommand('restore', '--id=latest', '--yes', '--repository=wrong')).ended;
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('password') });
  expect(refused.stderr).not.toContain('not-the-password');
  expect((await start(snapshotCommand('restore', '--id=latest')).ended).status).toBe(3);
  expect(await hostPodUids(original)).toEqual(expect.arrayContaining(running));
});

it('restores in place, also after kill -9', async () => {
  diagnoseOnFailure(original);
  const describeFile = 'stat -c "%u %a" /data/private; ls /data';
  const [files, address, finishedPods] = [
    await write(original, describeFile),
    (await shop.get('service', 'db')).spec.clusterIP,
    await shop.run('get', 'pods', '-l', 'job-name=migrate', '-o', 'name'),
  ];
  await write(original, 'echo two >/data/order; rm /data/private; touch /data/newer');
  await shop.create(claim('uploads'), service('newer'));
  await expect.poll(async () => (await original.copyOf('pvc', 'shop', 'uploads'))?.status.phase).toBe('Bound');

  const [program, ...args] = snapshotCommand('restore', '--id=latest', '--yes');
  const crashing = spawn(program!, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  crashing.stderr.on(
    'data',
    (text) => String(text).includes("Replacing the volumes' files") && crashing.kill('SIGKILL'),
  );
  expect(await once(crashing, 'exit')).toEqual([null, 'SIGKILL']);
  expect(await guide.follow('Restore a tenant')).toContain('is continued');

  expect(await served(original)).toBe('one');
  expect(await write(original, describeFile)).toBe(files);
  expect((await shop.get('service', 'db')).spec.clusterIP).toBe(address);
  expect(await shop.run('get', 'pods', '-l', 'job-name=migrate', '-o', 'name')).toBe(finishedPods);
  await expect.poll(async () => (await shop.get('job', 'import')).status).toMatchObject({ ready: 1 });
  await expect.poll(async () => original.copyOf('services', 'shop', 'newer')).toBeUndefined();
  expect(await original.copyOf('pvc', 'shop', 'uploads')).toBeDefined();
  await expectNothingBlocked(original);
});

it('makes a clone that has its own keys, addresses and volumes', async () => {
  diagnoseOnFailure(clone);
  const running = await hostPodUids(original);
  await guide.follow('Clone a tenant');
  await connect(clone);
  expect(await served(clone)).toBe('one');
  await write(clone, 'echo clone >/data/order');
  expect([await served(clone), await served(original)]).toEqual(['clone', 'one']);
  expect(await hostPodUids(original)).toEqual(expect.arrayContaining(running));

  const identityOf = async (tenant: Tenant) => [
    (await tenant.files('authority'))['ca.crt'],
    (await tenant.in('shop').get('configmap', 'kube-root-ca.crt')).data['ca.crt'],
    (await tenant.in('shop').get('namespace', 'kube-system')).metadata.uid,
    (await tenant.in('shop').get('service', 'db')).spec.clusterIP,
  ];
  const own = await identityOf(original);
  for (const value of await identityOf(clone)) expect(own).not.toContain(value);
  const objects = 'nodes,mutatingwebhookconfigurations,apiservices,services,endpointslices,pods,pvc,pv,configmaps';
  expect(await clone.in('shop').run('get', objects, '-A', '-o', 'json')).not.toContain(original.name);

  expect(await clone.copyOf('ingresses', 'shop', 'db')).toBeUndefined();
  await clone.in('shop').run('annotate', 'ingress', 'db', 'vcsync.io/hold-traffic-');
  await expect.poll(async () => clone.copyOf('ingresses', 'shop', 'db')).toBeDefined();
  await expectNothingBlocked(clone);
  await clone.remove();
});

it('rebuilds a tenant whose host namespace was deleted, with its keys', async () => {
  diagnoseOnFailure(original);
  const oldKubeconfig = `${original.kubeconfig}.old`;
  copyFileSync(original.kubeconfig, oldKubeconfig);
  await original.remove();
  const heading = 'Rebuild a tenant after a disaster';
  expect(await guide.follow(heading)).toContain("It gets the snapshot's keys");
  expect(await guide.follow(heading, 1)).toContain('ingresses');
  await connect(original);
  expect(await served(original)).toBe('one');
  const server = await shop.run('config', 'view', '-o', 'jsonpath={.clusters[0].cluster.server}');
  await run(['kubectl', '--kubeconfig', oldKubeconfig, '--server', server, 'get', 'namespace', 'shop']);
  await expectNothingBlocked(original);
});
