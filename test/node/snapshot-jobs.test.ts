// The Jobs of snapshot commands, without a tenant cluster.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { hostLoadingOptions, openRelease } from '../../src/release/release.js';
import type { SnapshotContext } from '../../src/release/snapshot/context.js';
import type { Part } from '../../src/release/snapshot/format.js';
import { deleteLeftoverJobs } from '../../src/release/snapshot/jobs/delete.js';
import { execInPod } from '../../src/release/snapshot/jobs/exec.js';
import { jobFor, vcsyncContainer } from '../../src/release/snapshot/jobs/job.js';
import { runJob, startJob } from '../../src/release/snapshot/jobs/run.js';
import { readTenantConfig } from '../../src/release/snapshot/jobs/tenant-config.js';
import { openRepository } from '../../src/release/snapshot/repository/open.js';
import { startRestic } from '../../src/release/snapshot/repository/restic-job.js';
import { parseSettings } from '../../src/release/snapshot/repository/settings.js';
import { ROOT_FOLDER, volumeJob } from '../../src/release/snapshot/volumes/job.js';
import { backUpVolume, checkVolumeJobs, restoreVolumes } from '../../src/release/snapshot/volumes/volumes.js';
import { kubectlFor, run as runProgram } from './programs.js';
import { startRepositoryServer, type RepositoryServer } from './repository-server.js';
import { IMAGE, uniqueName } from './tenant.js';

const NAME = uniqueName('jobs');
/** The release's namespace is restricted. The volumes are in another one, as with `hostNamespaces`. */
const [host, shop] = [kubectlFor(NAME), kubectlFor(`${NAME}-shop`)];
const stop = new AbortController();
let server: RepositoryServer;
let ctx: SnapshotContext;
/** The last test restores what the one before it has stored. */
let volumePart: Part;

async function contextUntil(signal: AbortSignal): Promise<SnapshotContext> {
  const spec = {
    securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: 'RuntimeDefault' } },
    imagePullSecrets: [{ name: 'pull' }],
    containers: [{ name: 'syncer', image: IMAGE, imagePullPolicy: 'IfNotPresent' }],
  };
  const syncer = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: NAME }, spec: { template: { spec } } };
  return {
    release: await openRelease(NAME, { namespace: NAME }, { env: process.env, signal }),
    tenant: { name: NAME, hostNamespace: NAME, hostNamespaces: { pattern: `${NAME}-*` } },
    loadingOptions: hostLoadingOptions({}, process.env),
    syncer,
    controlPlane: syncer,
    repositorySecret: 'repository',
    deadlineMs: Date.now() + 900_000,
    progress: () => undefined,
  };
}

const namespace = (name: string, level: string, labels = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': level, ...labels } },
});

beforeAll(async () => {
  const marks = { 'vcsync.io/tenant': NAME, 'vcsync.io/host-namespace': NAME };
  const config = {
    apiVersion: 'vcsync.io/v1alpha1',
    kind: 'Config',
    tenants: [{ preset: 'workloads', name: NAME, hostNamespace: NAME, kubeconfig: 'unused' }],
  };
  await host.create(namespace(NAME, 'restricted'), namespace(shop.namespace, 'baseline', marks), {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `${NAME}-config`, labels: { 'vcsync.io/release': NAME } },
    stringData: { 'config.yaml': JSON.stringify(config) },
  });
  await host.run(
    'create',
    'secret',
    'docker-registry',
    'pull',
    '--docker-server=registry.example.com',
    '--docker-username=a',
    '--docker-password=b',
  );
  for (const one of [host, shop]) await one.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  server = await startRepositoryServer();
  await server.createSecret(NAME);
  ctx = await contextUntil(stop.signal);
});

afterAll(async () => {
  stop.abort();
  await server.stop();
  await host.run('delete', 'namespace', NAME, shop.namespace, '--wait=false');
});

function shellJob(purpose: string, script: string, container: object = {}, inNamespace?: string) {
  const containers = [vcsyncContainer(ctx, { name: 'main', command: ['sh', '-c', script], ...container })];
  return jobFor(ctx, { purpose, namespace: inNamespace, podSpec: { containers, terminationGracePeriodSeconds: 1 } });
}

test('a Job that fails or cannot start gives the cause, and is deleted', async () => {
  expect(await runJob(ctx, shellJob('fail', 'echo broken; exit 7'))).toEqual({
    succeeded: false,
    log: expect.stringMatching(/^broken\n.*status 7/),
  });
  await expect(runJob(ctx, shellJob('root', 'true', { securityContext: {} }))).rejects.toThrow('violates PodSecurity');
  const missing = { image: 'localhost/missing:test', imagePullPolicy: 'Never' };
  await expect(startJob(ctx, shellJob('image', 'true', missing))).rejects.toThrow('ErrImageNeverPull');
  expect(await host.list('jobs')).toEqual([]);
});

test('a Job is deleted after a signal, and leftover Jobs are deleted by purpose', async () => {
  const signal = new AbortController();
  const interrupted = await contextUntil(signal.signal);
  const [kept] = await Promise.all([
    startJob(interrupted, shellJob('list', 'exec sleep 600')),
    startJob(ctx, shellJob('restore', 'exec sleep 600', {}, shop.namespace)),
  ]);
  expect((await shop.list('secrets')).map(({ metadata }) => metadata.name)).toEqual([
    expect.stringMatching(/^vcsync\./),
  ]);
  await deleteLeftoverJobs(ctx, ['restore']);
  expect(await shop.list('pods', '--field-selector=status.phase=Running')).toEqual([]);
  await expect.poll(async () => shop.list('jobs,secrets')).toEqual([]);

  const exec = async (script: string, stdin?: string[]) =>
    execInPod(interrupted, kept.pod, { container: 'main', command: ['sh', '-c', script], stdin });
  expect(await exec('cat; echo b >&2; exit 3', ['a'])).toEqual({ exitCode: 3, stdout: 'a', stderr: 'b\n' });
  const cut = exec('sleep 600');
  signal.abort();
  await expect(cut).rejects.toThrow();
  await kept.stop();
  expect(await host.list('jobs')).toEqual([]);
});

test('a large file goes to the repository and back, and no credential is in a Pod or its log', async () => {
  const repository = await openRepository(ctx, { initialize: true });
  const content = randomBytes(40_000_000);
  const part = await repository.storeFile('a', 'etcd', [content]);
  expect((await buffer(repository.readFile(part, 'etcd'))).equals(content)).toBe(true);
  const visible =
    (await host.run('get', 'jobs,pods', '-o', 'json')) +
    (await host.run('logs', '-l', 'vcsync.io/snapshot-job=repository'));
  for (const credential of server.credentials) expect(visible).not.toContain(credential);
  await repository.close();
});

test("a volume's files keep their owner and mode, in place and in a new volume", async () => {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const claim = (name: string) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec });
  const names = ['old', 'new'];
  await shop.create(...names.map(claim), {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'user' },
    spec: {
      terminationGracePeriodSeconds: 1,
      securityContext: { runAsUser: 0 },
      containers: [
        {
          name: 'main',
          image: IMAGE,
          command: ['sleep', '900'],
          volumeMounts: names.map((name) => ({ name, mountPath: `/${name}` })),
        },
      ],
      volumes: names.map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
    },
  });
  await shop.ready('user');
  const run = async (script: string) => shop.exec('user', 'sh', '-ec', script);
  const listing = async (folder: string) =>
    run(`cd ${folder}; find . -printf '%p %U:%G %m %l\\n' | sort; cat private/file`);
  await run(
    'cd /old; mkdir -m 700 private; echo a >private/file; ln -s private link; chown -hR 70:71 .; chmod 2750 .; chmod 6750 private/file',
  );
  const before = await listing('/old');

  const [old, fresh] = await Promise.all(names.map(async (name) => shop.get('pvc', name)));
  await checkVolumeJobs(ctx, [old]);
  await expect(checkVolumeJobs(ctx, [{ ...old, metadata: { name: 'old', namespace: NAME } }])).rejects.toThrow(
    'allow the Pod Security level baseline',
  );
  await (await openRepository(ctx, { initialize: true })).close();
  const { part, unreadReason } = await backUpVolume(ctx, 'b', old);
  expect(unreadReason).toBeUndefined();
  volumePart = part!;
  const withSpec = (fields: object) => ({ ...old, spec: { ...old.spec, ...fields } });
  expect(await backUpVolume(ctx, 'b', withSpec({ volumeMode: 'Block' }))).toEqual({
    unreadReason: expect.stringContaining('block'),
  });
  expect(await backUpVolume(ctx, 'b', withSpec({ accessModes: ['ReadWriteOncePod'] }))).toEqual({
    unreadReason: expect.stringContaining('--quiesce'),
  });

  await run('cd /old; echo b >private/file; touch extra; chown 5:5 . private; chmod 700 .');
  await restoreVolumes(
    ctx,
    [old, fresh].map((one) => ({ claim: one, part: volumePart })),
  );
  expect([await listing('/old'), await listing('/new')]).toEqual([before, before]);
  expect(await shop.list('jobs')).toEqual([]);
});

test("a volume's restic reaches no credential through a symbolic link, and still gets those that are files", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-tls-'));
  const [key, certificate] = [join(folder, 'key'), join(folder, 'certificate')];
  const { hostname } = new URL(server.variables().RESTIC_REPOSITORY!.replace('rest:', ''));
  const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:${hostname}`;
  await runProgram(['openssl', ...request.split(' '), '-keyout', key, '-out', certificate]);
  const tls = await startRepositoryServer([`--cert=${certificate}`, `--key=${key}`, `--client-ca=${certificate}`]);
  onTestFinished(async () => {
    await tls.stop();
    rmSync(folder, { recursive: true });
  });
  const settings = parseSettings('the Secret', {
    ...tls.variables(),
    RESTIC_CACERT: readFileSync(certificate, 'utf8'),
    RESTIC_TLS_CLIENT_CERT: readFileSync(certificate, 'utf8') + readFileSync(key, 'utf8'),
    // restic does not open this one, since the repository is not in Google's storage.
    GOOGLE_APPLICATION_CREDENTIALS: '{"private_key":"unused"}',
  });
  const mounts = [{ claim: await shop.get('pvc', 'new'), parentFolder: '/volume' }];
  const config = await readTenantConfig(ctx.release);
  const job = volumeJob(ctx, { access: 'read', mounts, config });
  const { restic, stop: stopJob } = await startRestic(ctx, job, settings, ROOT_FOLDER);
  onTestFinished(stopJob);
  await restic.run(['init']);

  await shop.exec('user', 'ln', '-s', '/', '/new/root');
  await restic.backUp(['/volume/data/root/etc/hosts']);
  for (const path of ['run/restic/env', '../run/restic/env', 'proc/self/environ'])
    await expect(restic.backUp([`/volume/data/root/${path}`])).rejects.toThrow('does not exist');

  const { part } = await restic.backUp(['--exclude=/tmp/cache', '--exclude=/volume', '/']);
  const { stdout } = await restic.run(['ls', '--long', part.resticId]);
  const files = stdout.split('\n').flatMap((line) => (line.startsWith('-') ? line.split(' ').slice(-1) : []));
  expect(files.filter((file) => !file.includes('/ld-linux'))).toEqual([
    '/etc/hosts',
    '/etc/resolv.conf',
    '/etc/ssl/certs/ca-certificates.crt',
    '/restic',
  ]);

  const isolation = { ...config.isolation, force: { ...config.isolation.force, runtimeClassName: 'sandbox' } };
  expect(volumeJob(ctx, { access: 'read', mounts, config: { ...config, isolation } })).toMatchObject({
    spec: { template: { spec: { runtimeClassName: 'sandbox' } } },
  });
});

test('a PVC that was deleted after it was listed is reported as unread', async () => {
  const claim = await shop.get('pvc', 'old');
  for (const metadata of [{ name: 'gone' }, { uid: 'of-an-earlier-claim' }]) {
    const listed = { ...claim, metadata: { ...claim.metadata, ...metadata } };
    expect(await backUpVolume(ctx, 'd', listed)).toEqual({ unreadReason: 'it was deleted' });
  }
});

test('new volumes that wait for their first Pod are restored, and an unreachable repository gives the cause', async () => {
  const folders = [0, 1].map(() => mkdtempSync(join(tmpdir(), 'vcsync-volume-')));
  const labels = { 'example.com/test': NAME };
  onTestFinished(async () => {
    await host.run('delete', 'storageclasses,persistentvolumes', '-l', `example.com/test=${NAME}`, '--wait=false');
    for (const folder of folders) rmSync(folder, { recursive: true });
  });
  const shared = { storageClassName: NAME, accessModes: ['ReadWriteOnce'] };
  await shop.create(
    {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: NAME, labels },
      provisioner: 'kubernetes.io/no-provisioner',
      volumeBindingMode: 'WaitForFirstConsumer',
    },
    ...folders.flatMap((path, index) => [
      {
        apiVersion: 'v1',
        kind: 'PersistentVolume',
        metadata: { name: `${NAME}-${index}`, labels },
        spec: { ...shared, capacity: { storage: '1Gi' }, hostPath: { path } },
      },
      {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { name: `late-${index}`, labels },
        spec: { ...shared, resources: { requests: { storage: '1Gi' } } },
      },
    ]),
  );
  const claims = await shop.list('pvc', '-l', `example.com/test=${NAME}`);
  expect(await backUpVolume(ctx, 'c', claims[0])).toEqual({ unreadReason: 'it is not bound to a volume' });
  await restoreVolumes(
    ctx,
    claims.map((claim) => ({ claim, part: volumePart, nodeGroup: 'a' })),
  );
  expect(folders.map((folder) => readFileSync(join(folder, 'private/file'), 'utf8'))).toEqual(['a\n', 'a\n']);

  await server.stop();
  await expect(openRepository(ctx, { initialize: true })).rejects.toThrow('cannot be reached');
  expect(await host.list('jobs')).toEqual([]);
});
