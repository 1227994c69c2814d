import { describe, expect, it } from 'vitest';
import { kubectl } from '../bundle/programs.js';
import { render } from '../chart/helm.js';
import { vcsync } from '../support/program.js';
import { uniqueName, useClusters } from '../support/world.js';
import { installRelease } from './fixtures.js';

const world = useClusters({ host: {} });

async function newRelease(values = {}, helm?: 'Helm 3' | 'Helm 4') {
  const name = uniqueName('s');
  await world.host.createNamespace(name);
  const release = await installRelease(world.host, name, values, helm);
  return { name, syncer: async () => world.host.get('deployments', name, `${name}-syncer`), ...release };
}
const counts = async (release: { replicas(): Promise<object> }) => new Set(Object.values(await release.replicas()));
const refusal = (status: number, words: string) => ({ status, stderr: expect.stringContaining(words) });

describe("a release's workloads", () => {
  it('all have 0 replicas with the value sleep, and keep their Pod templates', async () => {
    const workloadsOf = async (values: object) =>
      (await render(values)).filter(({ kind }) => ['Deployment', 'StatefulSet'].includes(kind)).map(({ spec }) => spec);
    const awake = await workloadsOf({ replicas: 2 });
    expect(awake.length).toBeGreaterThan(1);
    expect(await workloadsOf({ replicas: 2, sleep: true })).toEqual(awake.map((spec) => ({ ...spec, replicas: 0 })));
  });

  it.each(['Helm 3', 'Helm 4'] as const)('get their replicas back, and %s can still change them', async (helm) => {
    const release = await newRelease({ replicas: 2 }, helm);
    const before = await release.replicas();
    expect(await release.command('sleep')).toMatchObject({ status: 0 });
    expect(await counts(release)).toEqual(new Set([0]));
    const asleep = await release.writes();
    expect(await release.command('sleep')).toMatchObject({ status: 0 });
    expect(await release.writes()).toEqual(asleep);

    expect(await release.command('wake', '--timeout=1ms')).toMatchObject(refusal(1, 'timed out waiting for the Dep'));
    await release.wake();
    expect(await release.replicas()).toEqual(before);
    const awake = await release.writes();
    await release.wake();
    expect(await release.writes()).toEqual(awake);
    await release.upgrade({ replicas: 3 });
    expect(await release.replicas()).toEqual({ ...before, syncer: 3 });

    // An upgrade wakes the release, and the count from before it is not restored.
    await release.command('sleep');
    await release.upgrade({ replicas: 4 });
    await release.wake();
    expect(await release.replicas()).toEqual({ ...before, syncer: 4 });

    await release.command('sleep');
    await release.upgrade({ sleep: true });
    expect(await release.command('wake')).toMatchObject(refusal(3, '--set sleep=false'));
    expect(await counts(release)).toEqual(new Set([0]));
  });

  it('are not asleep while one of their Pods has stopped but is still terminating', async () => {
    const { host } = world;
    const { name, command } = await newRelease();
    const labels = { 'vcsync.io/release': name, 'vcsync.io/component': 'control-plane' };
    const pod = await host.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace: name, name: 'plane', labels },
      spec: {
        nodeName: 'node',
        serviceAccountName: `${name}-syncer`,
        containers: [{ name: 'app', image: 'example.test/app:1' }],
      },
    });
    await kubectl(host, ['delete', 'pod', 'plane', '-n', name, '--wait=false']);
    await host.patch(pod, { status: { phase: 'Failed' } }, 'kubelet', 'status');
    expect(await command('sleep', '--timeout=1ms')).toMatchObject(refusal(1, 'plane'));
    await kubectl(host, ['delete', 'pod', 'plane', '-n', name, '--force']);
    expect(await command('sleep')).toMatchObject({ status: 0 });
  });

  it('are left alone if the operator manages them, if the syncer is too old, or if their count is unreadable', async () => {
    const { host } = world;
    const { name, syncer, command, writes } = await newRelease();
    const label = async (labels: object) => host.patch(await syncer(), { metadata: { labels } });
    await host.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'tenants.vcsync.io' },
      spec: {
        group: 'vcsync.io',
        scope: 'Namespaced',
        names: { kind: 'Tenant', plural: 'tenants' },
        versions: [{ name: 'v1alpha1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    const tenant = { apiVersion: 'vcsync.io/v1alpha1', kind: 'Tenant', metadata: { name, namespace: name } };
    await expect.poll(async () => host.create(tenant)).toBeDefined();
    await label({ 'vcsync.io/bundle': name });
    expect(await command('wake')).toMatchObject(refusal(3, '{"spec":{"sleep":false}}'));
    expect(await command('sleep')).toMatchObject(refusal(3, '{"spec":{"sleep":true}}'));

    await label({ 'vcsync.io/bundle': null, 'vcsync.io/sleep': null });
    expect(await command('sleep')).toMatchObject(refusal(3, 'upgrade the release first'));
    expect(await command('sleep', '--timeout=5')).toMatchObject(refusal(2, 'has no unit'));
    const elsewhere = await vcsync(['wake', 'other', '-n', name, '--kubeconfig', host.plane.kubeconfig]);
    expect(elsewhere).toMatchObject(refusal(1, 'has no release other'));

    const annotations = { 'vcsync.io/awake-replicas': 'v2 1' };
    await host.patch(await syncer(), { metadata: { annotations }, spec: { replicas: 0 } });
    expect(await command('wake')).toMatchObject(refusal(1, 'from a newer vcsync'));
    expect(await writes()).toEqual([]);
  });
});
