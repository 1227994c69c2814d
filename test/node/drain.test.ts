import { expect, it, onTestFinished } from 'vitest';
import { IDLE, newNamespace, pod, podSpec, runsOf, useOwnTenant, workload } from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';

const tenant = useOwnTenant('drain', {});
const OWNER = `vcsync.pod-owner.${tenant.name}`;
const SAFE = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

it("drains a Deployment's and a DaemonSet's Pods without --force, also after their owner was deleted", async () => {
  const { host } = tenant;
  const kubectl = await newNamespace(tenant);
  const selector = `vcsync.io/tenant=${tenant.name},vcsync.io/namespace=${kubectl.namespace}`;
  const copies = async () => host.list('pods', '-l', selector);
  await kubectl.create(
    workload('Deployment', 'web', podSpec(IDLE), { replicas: 1 }),
    workload('DaemonSet', 'agent', podSpec(IDLE), { replicas: undefined }),
    pod('bare', podSpec(IDLE)),
  );
  await expect.poll(async () => (await copies()).map(({ status }) => status.phase)).toEqual(Array(3).fill('Running'));
  const before = await copies();

  const first = await host.get('secret', OWNER);
  await host.run('delete', 'secret', OWNER, '--wait=false');
  const ownerUids = async () => (await copies()).map(({ metadata }) => metadata.ownerReferences?.[0].uid);
  await expect.poll(async () => (await ownerUids()).filter((uid) => uid && uid !== first.metadata.uid)).toHaveLength(3);
  expect(runsOf(await copies())).toEqual(runsOf(before));
  expect(
    (await copies()).map(({ metadata }) => [
      metadata.labels.app,
      metadata.ownerReferences[0].controller,
      metadata.annotations[SAFE],
    ]),
  ).toEqual([
    ['agent', true, 'true'],
    ['bare', undefined, undefined],
    ['web', true, 'true'],
  ]);
  await expectInvisibleRestart(tenant);

  const node = before[0].spec.nodeName;
  const refused = await host.attempt('drain', node, `--pod-selector=${selector}`, '--dry-run=client');
  expect(refused.stderr).toMatch(/declare no controller.*\/bare-/);
  await kubectl.run('delete', 'pod', 'bare');

  onTestFinished(async () => {
    await host.run('uncordon', node);
  });
  await host.run('drain', node, `--pod-selector=${selector}`, '--timeout=30s');
  const scheduling = async () =>
    (await copies()).map(({ spec, status }) => spec.nodeName ?? status.conditions?.[0].reason);
  // The tenant's controllers replace both Pods, and neither replacement may land on the cordoned node.
  await expect.poll(scheduling, { timeout: 15_000 }).toEqual(['Unschedulable', 'Unschedulable']);
  await host.run('uncordon', node);
  await Promise.all([kubectl.rolledOut('deployment/web'), kubectl.rolledOut('daemonset/agent')]);
});

it('finishes the deletion of the host namespace of a running release', async () => {
  // The namespace holds Helm's record of the release, so nothing else would delete the release's ClusterRole.
  const clusterWide = (await tenant.host.list('clusterroles,clusterrolebindings')).filter(
    ({ metadata }) => metadata.annotations?.['meta.helm.sh/release-namespace'] === tenant.name,
  );
  onTestFinished(async () => {
    for (const { kind, metadata } of clusterWide) await tenant.host.run('delete', kind, metadata.name);
  });
  expect((await tenant.host.get('secret', OWNER)).metadata.finalizers).toEqual(['vcsync.io/pod-owner']);
  await tenant.host.run('delete', 'namespace', tenant.name, '--timeout=120s');
});
