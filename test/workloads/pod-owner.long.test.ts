// The host runs its real garbage collector, so a Pod whose owner is lost would be deleted.
import { expect, it } from 'vitest';
import { kubectl } from '../bundle/programs.js';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { newWorkloads, playHost, startPod, type Workloads } from './fixtures.js';

const world = useClusters({
  host: { controllerManager: ['garbagecollector', 'disruption', 'namespace'] },
  virtual: {},
});
const SAFE = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', uid: 'set-1', controller: true };
const CONTROLLED = { ownerReferences: [REPLICA_SET] };

const ownerName = ({ name }: Workloads) => `vcsync.pod-owner.${name}`;
const ownerOf = async (tenant: Workloads) => world.host.get('secrets', tenant.name, ownerName(tenant));
const referenceTo = ({ kind, metadata: { name, uid } }: any) => ({ apiVersion: 'v1', kind, name, uid });
const referencesOf = async (copy: any) => (await world.host.read(copy))?.metadata.ownerReferences;
const onHost = async ({ name: namespace }: Workloads, kind: string, name: string, rest = {}) =>
  world.host.create({ apiVersion: 'v1', kind, metadata: { namespace, name }, ...rest });

it('creates the owner for the first Pod and not in a plan, and creates the Pod with it in one write', async () => {
  const tenant = await newWorkloads(world);
  await tenant.sync();
  const pod = await tenant.pod('web', {}, CONTROLLED);
  await tenant.command('plan');
  await tenant.command('status');
  expect(await ownerOf(tenant)).toBeUndefined();

  await tenant.writes();
  await tenant.sync();
  const [owner, { metadata }] = [await ownerOf(tenant), await tenant.copyOf(pod)];
  expect(owner).toMatchObject({ type: 'vcsync.io/pod-owner.v1', metadata: { finalizers: ['vcsync.io/pod-owner'] } });
  expect(metadata.ownerReferences).toEqual([{ ...referenceTo(owner), controller: true }]);
  expect(metadata.annotations[SAFE]).toBe('true');
  expect((await tenant.writes()).host.filter((write) => !write.includes('vcsync.tenant.')).sort()).toEqual([
    `create pods ${metadata.name}`,
    expect.stringMatching(/^create secrets tokens-/),
    `create secrets ${ownerName(tenant)}`,
  ]);
  await tenant.expectQuietRestart();
});

it("follows the Pod's controller, and keeps what the platform team has put on the copy", async () => {
  const { host, virtual } = world;
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  await tenant.sync();
  const [copy, ours] = [await tenant.copyOf(pod), referenceTo(await ownerOf(tenant))];
  const theirs = referenceTo(await onHost(tenant, 'ConfigMap', 'theirs'));
  await host.patch(copy, { metadata: { ownerReferences: [ours, theirs] } });
  const after = async (metadata: object) => {
    await virtual.patch(pod, { metadata });
    await tenant.sync();
    const { ownerReferences, annotations } = (await host.read(copy)).metadata;
    return [ownerReferences, annotations[SAFE]];
  };
  expect(await after(CONTROLLED)).toEqual([[{ ...ours, controller: true }, theirs], 'true']);
  expect(await after({ ownerReferences: null })).toEqual([[ours, theirs], undefined]);
  await host.patch(copy, { metadata: { annotations: { [SAFE]: 'false' } } });
  expect(await after(CONTROLLED)).toEqual([[{ ...ours, controller: true }, theirs], 'false']);
  await tenant.expectQuietRestart();
});

it('loses no Pod when the owner is deleted, not even one without a source or one that is being created', async () => {
  const { host, virtual } = world;
  const tenant = await newWorkloads(world);
  tenant.entry.toHost.pods.prune = false;
  const [pod, orphan] = [await tenant.pod('web', {}, CONTROLLED), await tenant.pod('orphan')];
  await tenant.run();
  const [copy, kept] = [await tenant.awaitCopy(pod), await tenant.awaitCopy(orphan)];
  await startPod(host, copy);
  await virtual.delete(orphan, 0);
  const first = await ownerOf(tenant);

  const burst = Array.from({ length: 10 }, async (_, index) => tenant.pod(`burst-${index}`));
  await Promise.all([...burst, host.delete(first)]);
  await expect
    .poll(async () => (await ownerOf(tenant))?.metadata.uid ?? first.metadata.uid)
    .not.toBe(first.metadata.uid);
  const ours = referenceTo(await ownerOf(tenant));
  const owned = async () =>
    (await tenant.copies('pods')).filter(({ metadata }) => metadata.ownerReferences?.[0].uid === ours.uid);
  await expect.poll(owned).toHaveLength(11);
  expect((await host.read(copy)).metadata.uid).toBe(copy.metadata.uid);
  expect((await host.read(kept)).metadata).not.toHaveProperty('ownerReferences');
  const deletes = await host.plane.writes('system:kube-controller-manager');
  expect(deletes.filter(({ verb, namespace }) => verb === 'delete' && namespace === tenant.name)).toEqual([]);
  expect((await tenant.writes()).host.filter((write) => write.startsWith('create pods'))).toHaveLength(12);

  await host.patch(await ownerOf(tenant), { metadata: { finalizers: null } });
  await expect.poll(async () => (await ownerOf(tenant)).metadata.finalizers).toEqual(['vcsync.io/pod-owner']);
});

it('replaces an owner that was deleted while no syncer ran, and gives it to no Pod meanwhile', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  await tenant.sync();
  const [first, copy] = [await ownerOf(tenant), await tenant.copyOf(pod)];
  await world.host.delete(first);
  await tenant.pod('later');
  expect((await tenant.command('status', '-o', 'json')).json.warnings).toEqual([
    expect.stringContaining('is terminating'),
  ]);
  await tenant.sync();
  const second = await ownerOf(tenant);
  expect(second.metadata.uid).not.toBe(first.metadata.uid);
  expect(await Promise.all((await tenant.copies('pods')).map(referencesOf))).toEqual([
    [referenceTo(second)],
    [referenceTo(second)],
  ]);
  expect((await tenant.copyOf(pod)).metadata.uid).toBe(copy.metadata.uid);
  await tenant.expectQuietRestart();
});

it.each([
  ['its name is taken', "is not vcsync's", async (tenant: Workloads) => onHost(tenant, 'Secret', ownerName(tenant))],
  [
    'the quota is full',
    'exceeded quota',
    async (tenant: Workloads) => {
      const hard = { secrets: '1' };
      const quota = await onHost(tenant, 'ResourceQuota', 'full', { spec: { hard } });
      return world.host.setStatus(quota, { hard, used: { secrets: '0' } });
    },
  ],
])('runs Pods without an owner and says so while %s', async (_, reason, createObstacle) => {
  const tenant = await newWorkloads(world);
  const obstacle = await createObstacle(tenant);
  const pod = await tenant.pod('web', { automountServiceAccountToken: false });
  const syncer = await tenant.run();
  const copy = await tenant.awaitCopy(pod);
  expect(copy.metadata).not.toHaveProperty('ownerReferences');
  expect(syncer.logs()).toContainEqual(
    expect.objectContaining({ level: 'error', msg: expect.stringContaining(reason) }),
  );
  const { warnings } = (await tenant.command('status', '-o', 'json')).json;
  expect(warnings).toEqual([expect.stringContaining('kubectl drain needs --force')]);

  await world.host.delete(obstacle);
  await expect.poll(async () => referencesOf(copy)).toMatchObject([{ name: ownerName(tenant) }]);
});

it('lets no tenant import, adopt or imitate the owner', async () => {
  const tenant = await newWorkloads(world);
  const { name, entry, selector } = tenant;
  entry.toHost.secrets = { selector, naming: 'keep', adopt: 'always', all: true };
  entry.fromHost = { secrets: { mappings: { [`${name}/${ownerName(tenant)}`]: `${name}/imported` } } };
  await tenant.pod('web');
  await tenant.sync();
  const owner = await ownerOf(tenant);
  const sameName = await tenant.secret(ownerName(tenant), { type: owner.type });
  const sameType = await tenant.secret('imitation', { type: owner.type });
  await tenant.command('sync');
  expect(await ownerOf(tenant)).toEqual(owner);
  expect(await tenant.reasons(sameName)).toEqual([expect.stringContaining('is reserved')]);
  expect((await tenant.copyOf(sameType)).type).toBe('Opaque');
  expect(await world.virtual.get('secrets', name, 'imported')).toBeUndefined();
});

it('keeps the owner while Pods are turned off, and a teardown deletes it last, once the Pods are deleted', async () => {
  const tenant = await newWorkloads(world);
  const pod = await tenant.pod('web');
  await tenant.sync();
  const [copy, owner] = [await tenant.copyOf(pod), await ownerOf(tenant)];
  const teardown = ['--tenant', tenant.name, '--yes'];

  Object.assign(tenant.entry, { preset: 'none', toHost: { secrets: { selector: tenant.selector } } });
  await tenant.sync();
  expect((await tenant.command('teardown', ...teardown)).stdout).toContain(`${ownerName(tenant)} is kept`);
  expect([await ownerOf(tenant), await world.host.read(copy)]).toEqual([owner, copy]);

  await tenant.writes();
  expect((await vcsync(['teardown', '-c', tenant.file(), ...teardown])).status).toBe(0);
  expect((await tenant.writes()).host).toEqual([
    `delete pods ${copy.metadata.name}`,
    `patch secrets ${ownerName(tenant)}`,
    `delete secrets ${ownerName(tenant)}`,
  ]);
  expect(await world.host.list('secrets', tenant.name)).toEqual([]);
});

it("does not block the deletion of the host namespace, which also deletes the syncer's Role", async () => {
  const tenant = await newWorkloads(world);
  tenant.config.leaderElection = {};
  const pod = await tenant.pod('web');
  await tenant.run();
  await tenant.awaitCopy(pod);
  const namespace = await world.host.get('namespaces', undefined, tenant.name);
  await world.host.delete(namespace);
  await expect.poll(async () => world.host.read(namespace)).toBeUndefined();
});

it('lets kubectl drain evict a controlled Pod within its PodDisruptionBudget, and a bare Pod only with --force', async () => {
  const { host, virtual } = world;
  const tenant = await newWorkloads(world, ['poddisruptionbudgets']);
  await host.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'node-1' } });
  playHost(host, tenant.name);
  const web = await tenant.pod('web', {}, { ...CONTROLLED, labels: { app: 'web' } });
  const bare = await tenant.pod('bare', {}, { labels: { app: 'bare' } });
  const budget = await tenant.make({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { name: 'web' },
    spec: { minAvailable: 1, selector: { matchLabels: { app: 'web' } } },
  });
  await tenant.run();
  const budgetOnHost = async () => (await tenant.copyOf(budget))?.status;
  await expect.poll(budgetOnHost).toMatchObject({ currentHealthy: 1, disruptionsAllowed: 0 });
  await expect.poll(async () => (await virtual.read(bare)).status.phase).toBe('Running');
  // The test plays the kubelet, and cannot do that while kubectl runs. So the Pods get no grace period.
  const drain = async (app: string, ...flags: string[]) =>
    kubectl(host, [
      'drain',
      'node-1',
      `--pod-selector=vcsync.io/tenant=${tenant.name},app=${app}`,
      '--grace-period=0',
      '--timeout=4s',
      ...flags,
    ]);

  await expect(drain('bare')).rejects.toThrow('declare no controller');
  await expect(drain('web')).rejects.toThrow("would violate the pod's disruption budget");
  await virtual.patch(budget, { spec: { minAvailable: 0 } });
  await expect.poll(budgetOnHost).toMatchObject({ disruptionsAllowed: 1 });
  expect(await drain('web')).toContain('evicted');
  expect(await drain('bare', '--force')).toContain('evicted');
  await expect.poll(async () => [await virtual.read(web), await virtual.read(bare)]).toEqual([undefined, undefined]);
});
