import { describe, expect, it } from 'vitest';
import { always } from './bundle.js';
import { ownersOf, sizesOf } from './claims.js';
import { claimTemplate, deployment, PARALLEL, podTemplate, statefulSet } from './manifests.js';
import { useWorkloadCluster } from './sets.js';

const { world, node, running } = useWorkloadCluster();

describe('orphan', () => {
  it('keeps the name, every Pod and every claim, and ends once they are adopted', async () => {
    const { bundle, set, pods, claims } = await running(always('orphan'), statefulSet());
    const plan = await bundle.apply([statefulSet(PARALLEL)], 0, '--dry-run');
    expect(await bundle.writes()).toEqual([]);
    const { changes } = await bundle.apply([statefulSet(PARALLEL)]);

    expect(changes).toEqual(plan.changes);
    expect(changes).toMatchObject([
      {
        strategy: 'orphan',
        fields: ['spec.podManagementPolicy'],
        consequences: ['2 Pods kept and adopted', '2 PVCs kept'],
      },
    ]);
    expect(await bundle.writes()).toEqual(['delete statefulsets web', 'create statefulsets web']);
    const { metadata } = await bundle.get('sts', 'web');
    expect(metadata.uid).not.toBe(set.metadata.uid);
    expect(ownersOf(await bundle.list('pods'))).toEqual([metadata.uid, metadata.uid]);
    await bundle.expectQuietRerun([statefulSet(PARALLEL)], 0, '--wait');
    expect([await bundle.uids('pods'), await bundle.uids('pvc'), node.history(bundle.name)]).toEqual([
      pods,
      claims,
      [],
    ]);
  });

  it("keeps an autoscaler's count and a rollout restart's annotation, so no Pod goes or rolls", async () => {
    const { bundle, set } = await running(always('orphan'), statefulSet({ replicas: null }));
    const template = { metadata: { annotations: { 'kubectl.kubernetes.io/restartedAt': 'today' } } };
    await world.cluster.patch(set, { spec: { replicas: 3, template } });
    await bundle.expectQuietRerun([statefulSet({ replicas: null })], 0, '--wait');
    const pods = await bundle.uids('pods');

    const changed = [statefulSet({ replicas: null, ...PARALLEL })];
    await bundle.apply(changed, 0, '--wait');
    expect((await bundle.get('sts', 'web')).spec).toMatchObject({ replicas: 3, template, ...PARALLEL });
    expect(await bundle.uids('pods')).toEqual(pods);
    await bundle.expectQuietRerun(changed);
  });

  it('grows the existing claims where their class allows it, and says so where it does not', async () => {
    const sized = (size: string) =>
      statefulSet({ volumeClaimTemplates: [claimTemplate('data', size), claimTemplate('logs', size, 'node-fixed')] });
    const { bundle, pods, claims } = await running(always('orphan'), sized('1Gi'));

    const { changes } = await bundle.apply([sized('2Gi')]);
    expect(changes[0].consequences).toEqual([
      '2 Pods kept and adopted',
      '4 PVCs kept',
      '2 PVCs grown',
      expect.stringMatching(/^2 PVCs not grown/),
    ]);
    expect((await bundle.writes()).slice(2)).toEqual([0, 1].map((i) => `patch persistentvolumeclaims data-web-${i}`));
    expect(await sizesOf(bundle)).toEqual(['2Gi', '2Gi', '1Gi', '1Gi']);
    expect([await bundle.uids('pods'), await bundle.uids('pvc')]).toEqual([pods, claims]);
    await bundle.expectQuietRerun([sized('2Gi')]);
  });

  it('refuses, and says why, where Pods could not be adopted, would be wrong, or data would be left behind', async () => {
    const { bundle, set, pods } = await running(always('orphan'), statefulSet());
    const labels = { app: 'other' };
    for (const [change, why] of [
      [{ selector: { matchLabels: labels }, template: podTemplate(undefined, labels) }, 'does not match the Pod web-0'],
      [{ volumeClaimTemplates: [claimTemplate('files')] }, '"data" is renamed or removed'],
      [{ volumeClaimTemplates: [claimTemplate('data', '500Mi')] }, '"data" is smaller'],
      [{ volumeClaimTemplates: [claimTemplate('data'), claimTemplate('logs')] }, 'allowPodRestart: true'],
      [{ serviceName: 'other' }, 'allowPodRestart: true'],
    ] as const) {
      const { changes } = await bundle.apply([statefulSet(change)], 3);
      expect(changes).toMatchObject([{ action: 'blocked', reason: expect.stringContaining(why) }]);
      expect(await bundle.writes()).toEqual([]);
      await bundle.expectQuietRerun([statefulSet(change)], 3);
    }
    expect([await bundle.uids('sts'), await bundle.uids('pods')]).toEqual([{ web: set.metadata.uid }, pods]);
  });

  it('goes ahead with a new selector once the Pods have been given its labels', async () => {
    const { bundle } = await running(always('orphan'), statefulSet());
    const labels = { app: 'web', tier: 'db' };
    const changed = [statefulSet({ selector: { matchLabels: labels }, template: podTemplate(undefined, labels) })];
    await bundle.apply(changed, 3);

    for (const pod of await bundle.list('pods')) await world.cluster.patch(pod, { metadata: { labels } });
    const { changes } = await bundle.apply(changed, 0, '--wait');
    expect(changes[0].consequences).toContain('its Pods are restarted, as its update strategy says');
  });

  const twoTemplates = { volumeClaimTemplates: [claimTemplate('data'), claimTemplate('logs')] };
  it.each([
    ['an added claim template', twoTemplates, [0, 1, 2]],
    [
      'an added claim template and a new image',
      { ...twoTemplates, template: podTemplate('example.test/app:2') },
      [0, 1, 2],
    ],
    ['a new serviceName', { serviceName: 'other', ...PARALLEL }, [0, 1, 2]],
    [
      'a new serviceName and a new image',
      { serviceName: 'other', template: podTemplate('example.test/app:2') },
      [2, 1, 0],
    ],
  ])('restarts the Pods one at a time for %s, where the rule allows it', async (_, change, order) => {
    const { bundle, claims } = await running(always('orphan', { allowPodRestart: true }), statefulSet({ replicas: 3 }));
    const changed = statefulSet({ replicas: 3, ...change });

    const { changes } = await bundle.apply([changed]);
    expect(changes[0].consequences).toContain('3 Pods restarted, one at a time');
    await bundle.expectQuietRerun([changed], 0, '--wait');
    expect(node.history(bundle.name)).toEqual(order.flatMap((i) => [`web-${i} down`, `web-${i} up`]));
    for (const { spec } of await bundle.list('pods')) {
      expect(spec.subdomain).toBe(changed.spec.serviceName);
      expect(spec.volumes.filter((one: any) => one.persistentVolumeClaim)).toHaveLength(
        changed.spec.volumeClaimTemplates.length,
      );
    }
    expect(await bundle.uids('pvc')).toMatchObject(claims);
  });

  it('restarts no Pod while another is down', async () => {
    const { bundle, pods } = await running(always('orphan', { allowPodRestart: true, timeout: '2s' }), statefulSet());
    await world.cluster.setStatus(await bundle.get('pods', 'web-1'), {
      conditions: [{ type: 'Ready', status: 'False' }],
    });

    const { changes } = await bundle.apply([statefulSet({ serviceName: 'other' })], 1);
    expect(changes).toMatchObject([{ action: 'failed', reason: expect.stringContaining('the deadline has passed') }]);
    expect(await bundle.uids('pods')).toEqual(pods);
  });

  it("keeps a Deployment's Pods when its selector is only spelled another way", async () => {
    const { bundle, pods } = await running(always('orphan'), deployment());
    const selector = { matchLabels: null, matchExpressions: [{ key: 'app', operator: 'In', values: ['web'] }] };

    await bundle.apply([deployment({ selector })], 0, '--wait');
    expect(await bundle.writes()).toEqual(['delete deployments web', 'create deployments web']);
    expect(ownersOf(await bundle.list('rs'))).toEqual([(await bundle.uids('deploy')).web]);
    expect(await bundle.uids('pods')).toEqual(pods);
  });
});
