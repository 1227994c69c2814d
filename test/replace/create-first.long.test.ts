import { describe, expect, it } from 'vitest';
import { always, type Bundle } from './bundle.js';
import { expectClaimsSafe, ownersOf } from './claims.js';
import { DELETES_CLAIMS, PARALLEL, podTemplate, statefulSet } from './manifests.js';
import { BROKEN_IMAGE } from './node.js';
import { useWorkloadCluster } from './sets.js';

const { world, node, running } = useWorkloadCluster();

/** Leaves the claim of a third Pod behind, owned by the set. */
async function withScaledDownClaim(rules: any) {
  const { bundle, set, claims } = await running(rules, statefulSet({ ...DELETES_CLAIMS, replicas: 3 }));
  await expect.poll(async () => ownersOf(await bundle.list('pvc'))).toEqual(Array(3).fill(set.metadata.uid));
  await bundle.apply([statefulSet(DELETES_CLAIMS)]);
  await expect.poll(async () => Object.keys(await bundle.uids('pods'))).toEqual(['web-0', 'web-1']);
  await bundle.requests();
  return { bundle, claims };
}

describe('under whenDeleted: Delete', () => {
  it.each([
    ['orphan', {}],
    ['recreate', {}],
    ['create-first', { allowEmptyVolumes: true }],
  ])('%s sets Retain and frees every claim first, a scaled-down one too', async (strategy, consent) => {
    const { bundle, claims } = await withScaledDownClaim(always(strategy, consent));
    const changed = [statefulSet({ ...DELETES_CLAIMS, ...PARALLEL })];

    await bundle.apply(changed);
    const writes = await bundle.writes();
    const steps = ['patch statefulsets web', 'patch persistentvolumeclaims data-web-2', 'delete statefulsets web'];
    expect([...new Set(writes.filter((write) => steps.includes(write)))]).toEqual(steps);
    await expectClaimsSafe(bundle, claims);
    expect((await bundle.list('sts')).map(({ spec }) => spec)).toMatchObject([DELETES_CLAIMS]);
    await bundle.expectQuietRerun(changed);
  });
});

describe('create-first', () => {
  const RULES = always('create-first', { allowEmptyVolumes: true });
  const scaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { maxReplicas: 5, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'web' } },
  };
  const targetOf = async (bundle: Bundle) => (await bundle.get('hpa', 'web')).spec.scaleTargetRef.name;
  const namesOf = async (bundle: Bundle) => Object.keys(await bundle.uids('sts'));

  it('stops the old Pods only once the new ones are ready, and renames nothing for a rerun, an image or a removed rule', async () => {
    const { bundle, claims } = await running(RULES, statefulSet(), scaler);
    expect(await namesOf(bundle)).toEqual(['web']);

    const { changes } = await bundle.apply([statefulSet(PARALLEL), scaler]);
    const { name } = changes[0].target;
    expect(name).toMatch(/^web-[a-z2-7]{11}$/);
    expect(changes[0]).toMatchObject({
      strategy: 'create-first',
      consequences: expect.arrayContaining(['the new volumes start empty; 2 old PVCs kept']),
    });
    expect(await bundle.writes()).toEqual([
      `create statefulsets ${name}`,
      'patch horizontalpodautoscalers web',
      'delete statefulsets web',
    ]);
    expect(await targetOf(bundle)).toBe(name);
    await expect.poll(async () => Object.keys(await bundle.uids('pods'))).toEqual([`${name}-0`, `${name}-1`]);
    expect(node.history(bundle.name).map((event) => event.split(' ')[1])).toEqual(['up', 'up', 'down', 'down']);
    await expectClaimsSafe(bundle, claims);
    await bundle.expectQuietRerun([statefulSet(PARALLEL), scaler]);

    const upgraded = [statefulSet({ ...PARALLEL, template: podTemplate('example.test/app:2') }), scaler];
    await bundle.apply(upgraded);
    expect(await bundle.writes()).toEqual([`patch statefulsets ${name}`]);
    bundle.rules = {};
    await bundle.expectQuietRerun(upgraded, 0, '--prune');
  });

  it('gives a name that depends on the immutable fields alone, and that leaves room for the labels of Pods', async () => {
    const long = (spec: any) => ({
      ...statefulSet({ replicas: 1, ...spec }),
      metadata: { name: `${'x'.repeat(39)}-${'y'.repeat(12)}` },
    });
    const { bundle } = await running(RULES, long({}));
    const planned = async (spec: any) => (await bundle.apply([long(spec)], 0, '--dry-run')).changes[0].target.name;

    const name = await planned(PARALLEL);
    expect(await planned({ ...PARALLEL, replicas: 2, template: podTemplate('example.test/app:2') })).toBe(name);
    expect(await planned({ ...PARALLEL, serviceName: 'other' })).not.toBe(name);
    await bundle.apply([long(PARALLEL)]);
    expect(await namesOf(bundle)).toEqual([name]);
  });

  it('needs consent to empty volumes', async () => {
    const { bundle } = await running(always('create-first'), statefulSet());
    const { changes } = await bundle.apply([statefulSet(PARALLEL)], 3);
    expect(changes[0].reason).toContain('allowEmptyVolumes: true');
    expect(await bundle.writes()).toEqual([]);
  });

  /** A successor that never becomes ready stands beside the old set. */
  async function timedOut() {
    const rules = always('create-first', { allowEmptyVolumes: true, timeout: '1s' });
    const start = await running(rules, statefulSet(), scaler);
    const { changes } = await start.bundle.apply(
      [statefulSet({ ...PARALLEL, template: podTemplate(BROKEN_IMAGE) }), scaler],
      1,
    );
    const { name } = changes[0].target;
    expect(changes).toMatchObject([
      { action: 'failed', reason: expect.stringContaining(`web stays until ${name} is ready`) },
    ]);
    expect(await start.bundle.writes()).toEqual([`create statefulsets ${name}`]);
    return { ...start, name };
  }

  it('keeps the old set on a timeout, and finishes under the same name once the new one is ready', async () => {
    const { bundle, pods, name } = await timedOut();
    expect(await bundle.uids('pods')).toMatchObject(pods);
    await bundle.expectQuietRerun([statefulSet({ ...PARALLEL, template: podTemplate(BROKEN_IMAGE) }), scaler], 1);

    const mended = [statefulSet({ ...PARALLEL, updateStrategy: { type: 'OnDelete' } }), scaler];
    await bundle.apply(mended, 1);
    for (const i of [0, 1]) await world.cluster.delete(await bundle.get('pods', `${name}-${i}`));
    bundle.rules = RULES;
    await bundle.apply(mended);
    expect([await namesOf(bundle), await targetOf(bundle)]).toEqual([[name], name]);
    await bundle.expectQuietRerun(mended);
  });

  it('goes back to the old set on a rollback, with its Pods and its data', async () => {
    const { bundle, set, pods, claims, name } = await timedOut();

    const plan = await bundle.apply([statefulSet(), scaler], 0, '--dry-run');
    expect(plan.changes[0].consequences).toEqual([`web stays in service, and ${name} is deleted`]);
    await bundle.apply([statefulSet(), scaler]);
    // A dropped field may go back to a default that it has already, so the patch is tried, and refused.
    expect(await bundle.writes()).toEqual([`patch statefulsets ${name}`, `delete statefulsets ${name}`]);
    expect([await bundle.uids('sts'), await targetOf(bundle)]).toEqual([{ web: set.metadata.uid }, 'web']);
    await expect.poll(async () => bundle.uids('pods')).toEqual(pods);
    await expectClaimsSafe(bundle, claims);
    await bundle.expectQuietRerun([statefulSet(), scaler]);
  });

  it('prunes both sets when the manifest is dropped halfway', async () => {
    const { bundle, claims } = await timedOut();
    const { changes } = await bundle.apply([scaler], 0, '--prune');
    expect(changes).toMatchObject([{ action: 'delete', kind: 'StatefulSet' }]);
    expect(await namesOf(bundle)).toEqual([]);
    await expectClaimsSafe(bundle, claims);
  });
});
