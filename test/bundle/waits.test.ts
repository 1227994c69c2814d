import { describe, expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { actionsOf, configMap, deployment, newBundle, objectOf, podTemplate, rulesFlags } from './fixtures.js';

// With no controller manager, each test says for itself when an object is ready.
const world = useClusters({ api: {} });

async function makeReady(namespace: string, name: string) {
  await expect.poll(async () => world.api.get('deployments', namespace, name)).toBeDefined();
  const live = await world.api.get('deployments', namespace, name);
  const counts = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  await world.api.setStatus(live, { observedGeneration: live.metadata.generation, ...counts });
}

const createFirst = (kind: string) => rulesFlags({ replaceRules: [{ match: { kind }, strategy: 'create-first' }] });

describe('--wait', () => {
  it('applies every stage first, and ends when all is ready', async () => {
    const bundle = await newBundle(world.api);
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    const scaler = objectOf('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', {
      spec: { scaleTargetRef, maxReplicas: 3 },
    });
    const applying = bundle.apply([deployment('web'), scaler], ['--wait']);
    await expect.poll(async () => bundle.get('hpa', 'web')).toBeDefined();
    await makeReady(bundle.name, 'web');
    expect(actionsOf(await applying)).toEqual(['create Deployment web', 'create HorizontalPodAutoscaler web']);
  });

  it('fails at the deadline with the reason, and prunes nothing', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('old')]);
    const report = await bundle.apply([deployment('web')], ['--wait', '--timeout', '200ms', '--prune'], 1);
    expect(report.changes).toMatchObject([
      { action: 'failed', reason: expect.stringContaining('has not seen it yet') },
    ]);
    expect(await bundle.changes()).toEqual(['create configmaps old', 'create deployments web']);
  });
});

describe('a wait that cannot end', () => {
  const claim = (storageClassName: string | undefined, metadata = {}) =>
    objectOf('v1', 'PersistentVolumeClaim', 'data', {
      metadata,
      spec: { storageClassName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    });
  const lateClass = (name: string) =>
    objectOf('storage.k8s.io/v1', 'StorageClass', name, {
      provisioner: 'a.test/b',
      volumeBindingMode: 'WaitForFirstConsumer',
    });
  const briefly = ['--wait', '--timeout', '200ms'];
  const eventAbout = async (
    { apiVersion, kind, metadata: { namespace, name, uid } }: any,
    type: string,
    reason: string,
  ) =>
    world.api.create(
      objectOf('v1', 'Event', name, {
        metadata: { namespace },
        involvedObject: { apiVersion, kind, namespace, name, uid },
        type,
        reason,
        message: 'details',
      }),
    );

  it('skips an unused PVC of a WaitForFirstConsumer class and a paused Deployment, says so, and prunes', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([configMap('old')]);
    const manifests = [lateClass(bundle.name), claim(bundle.name), deployment('web', { spec: { paused: true } })];
    const report = await bundle.apply(manifests, ['--wait', '--prune']);
    expect(report.warnings.sort()).toEqual([
      expect.stringMatching(/not waiting for .*web: its rollout is paused/),
      expect.stringMatching(/not waiting for .*data: .* first Pod/),
    ]);
    expect(actionsOf(report)).toContain('delete ConfigMap old');
    await bundle.expectQuiet(manifests, ['--wait']);
  });

  it('waits for such a PVC once a Pod is scheduled, and gives its last warning', async () => {
    const bundle = await newBundle(world.api);
    const manifests = [
      lateClass(bundle.name),
      claim(bundle.name, { annotations: { 'volume.kubernetes.io/selected-node': 'a' } }),
    ];
    await bundle.apply(manifests);
    await eventAbout(await bundle.get('pvc', 'data'), 'Warning', 'ProvisioningFailed');
    expect((await bundle.apply(manifests, briefly, 1)).changes[0].reason).toContain('ProvisioningFailed: details');
  });

  it('goes by the Events of a PVC for a user who may not read StorageClasses', async () => {
    const bundle = await newBundle(world.api, { groups: [] });
    const [rbac, metadata] = ['rbac.authorization.k8s.io', { namespace: bundle.name }];
    const roleRef = { apiGroup: rbac, kind: 'ClusterRole', name: 'cluster-admin' };
    await world.api.create(
      objectOf(`${rbac}/v1`, 'RoleBinding', 'all', {
        metadata,
        roleRef,
        subjects: [{ kind: 'User', name: bundle.name }],
      }),
    );
    await expect.poll(async () => (await bundle.run([claim('any')])).status).toBe(0);
    expect((await bundle.apply([claim('any')], briefly, 1)).changes[0].reason).toContain(
      'cannot read the StorageClass',
    );
    await eventAbout(await bundle.get('pvc', 'data'), 'Normal', 'WaitForFirstConsumer');
    await bundle.apply([claim('any')], ['--wait']);
  });

  it.each(['of-the-host', undefined])(
    'goes by the Events of a PVC whose class %s is not in this cluster',
    async (name) => {
      const bundle = await newBundle(world.api);
      await bundle.apply([claim(name)]);
      await eventAbout(await bundle.get('pvc', 'data'), 'Normal', 'WaitForFirstConsumer');
      expect((await bundle.apply([claim(name)], briefly)).warnings).toEqual([expect.stringContaining('first Pod')]);
    },
  );

  it('names a missing StorageClass, and what blocks a Pod of a workload', async () => {
    const bundle = await newBundle(world.api);
    await world.api.create(objectOf('v1', 'ServiceAccount', 'own', { metadata: { namespace: bundle.name } }));
    const { metadata, spec } = podTemplate('web');
    const pod = await world.api.create(
      objectOf('v1', 'Pod', 'web-1', {
        metadata: { ...metadata, namespace: bundle.name },
        spec: { ...spec, serviceAccountName: 'own' },
      }),
    );
    await world.api.setStatus(pod, {
      containerStatuses: [{ name: 'app', state: { waiting: { reason: 'ImagePullBackOff' } } }],
    });
    const { changes } = await bundle.apply([claim('absent'), deployment('web')], briefly, 1);
    expect(changes.map(({ reason }: any) => reason)).toEqual([
      expect.stringContaining('its StorageClass absent does not exist in this cluster'),
      expect.stringContaining('Pod web-1: container app is in ImagePullBackOff'),
    ]);
  });

  it('accepts a Job that its TTL deleted after it completed', async () => {
    const bundle = await newBundle(world.api);
    const template = { spec: { ...podTemplate('job').spec, restartPolicy: 'Never' } };
    const applying = bundle.apply(
      [objectOf('batch/v1', 'Job', 'once', { spec: { template, ttlSecondsAfterFinished: 0 } })],
      ['--wait'],
    );
    await expect.poll(async () => bundle.get('jobs', 'once')).toBeDefined();
    const job = await bundle.get('jobs', 'once');
    await eventAbout(job, 'Normal', 'Completed');
    await world.api.cluster.request({
      method: 'DELETE',
      path: `/apis/batch/v1/namespaces/${bundle.name}/jobs/once`,
      body: { propagationPolicy: 'Background' },
    });
    await applying;
  });

  it('keeps the old Deployment, and stops at once, when the new one of a create-first replace is paused', async () => {
    const bundle = await newBundle(world.api);
    await bundle.apply([deployment('web', { app: 'a' })]);
    const { changes } = await bundle.apply(
      [deployment('web', { app: 'b', spec: { paused: true } })],
      createFirst('Deployment'),
      1,
    );
    expect(changes[0].reason).toMatch(/the new object will not become ready: .* paused/);
    expect(await bundle.get('deployments', 'web')).toBeDefined();
  });
});

describe('an object that lingers while terminating', () => {
  it('is waited for with a deadline, and deleted once', async () => {
    const bundle = await newBundle(world.api);
    const flags = rulesFlags({ replaceRules: [{ match: {}, strategy: 'recreate' }] });
    const manifests = (value: string) => [configMap('c', { immutable: true, data: { value } })];
    await bundle.apply(manifests('1'));
    const old = await world.api.patch(await bundle.get('configmaps', 'c'), {
      metadata: { finalizers: ['example.test/hold'] },
    });
    await bundle.writes();
    const late = await bundle.apply(manifests('2'), [...flags, '--timeout', '200ms'], 1);
    expect(late.changes).toMatchObject([{ action: 'failed', reason: expect.stringContaining('example.test/hold') }]);

    const applying = bundle.apply(manifests('2'), flags);
    await world.api.patch(old, { metadata: { finalizers: null } });
    await applying;
    expect(await bundle.changes()).toEqual(['delete configmaps c', 'create configmaps c']);
  });
});

describe('references to an object that create-first renames', () => {
  const scaled = (app: string) => [
    objectOf('autoscaling/v2', 'HorizontalPodAutoscaler', 'web', {
      spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, maxReplicas: 3 },
    }),
    deployment('web', { app }),
  ];
  const settings = (value: string) => configMap('settings', { immutable: true, data: { value } });
  const container = { envFrom: [{ configMapRef: { name: 'settings' } }] };

  it('move once the new one is ready, and before the old one is deleted', async () => {
    const bundle = await newBundle(world.api);
    const flags = createFirst('Deployment');
    await bundle.apply(scaled('a'), flags);
    const { changes } = await bundle.apply(scaled('b'), [...flags, '--dry-run']);
    expect(changes).toMatchObject([
      { strategy: 'create-first' },
      { action: 'patch', fields: ['spec.scaleTargetRef.name'] },
    ]);
    const successor = changes[0].target.name;
    await bundle.writes();

    await bundle.apply(scaled('b'), [...flags, '--timeout', '200ms'], 1);
    expect(await bundle.changes()).toEqual([`create deployments ${successor}`]);

    await makeReady(bundle.name, successor);
    expect(actionsOf(await bundle.apply(scaled('b'), flags))).toEqual([
      'replace Deployment web',
      'patch HorizontalPodAutoscaler web',
    ]);
    expect(await bundle.changes()).toEqual(['patch horizontalpodautoscalers web', 'delete deployments web']);
    expect((await bundle.get('hpa', 'web')).spec.scaleTargetRef.name).toBe(successor);
    await bundle.expectQuiet(scaled('b'));
  });

  it('move in the same run for a ConfigMap, which is pruned by its new name later', async () => {
    const bundle = await newBundle(world.api);
    const flags = createFirst('ConfigMap');
    await bundle.apply([deployment('web', { container }), settings('1')], flags);
    await bundle.writes();
    const { changes } = await bundle.apply([deployment('web', { container }), settings('2')], flags);
    expect(changes[0]).toMatchObject({ action: 'replace', reason: 'data.value cannot change in place' });
    const successor = changes[0].target.name;
    expect(await bundle.changes()).toEqual([
      `create configmaps ${successor}`,
      'patch deployments web',
      'delete configmaps settings',
    ]);
    await bundle.expectQuiet([deployment('web', { container }), settings('2')], flags);

    await bundle.apply([deployment('web')], ['--prune']);
    expect(await bundle.changes()).toEqual(['patch deployments web', `delete configmaps ${successor}`]);
  });

  it('do not move back to an old one that lingers past the deadline', async () => {
    const bundle = await newBundle(world.api);
    const flags = [...createFirst('ConfigMap'), '--timeout', '200ms'];
    await bundle.apply([deployment('web', { container }), settings('1')], flags);
    const hold = { metadata: { finalizers: ['example.test/hold'] } };
    await world.api.patch(await bundle.get('configmaps', 'settings'), hold);
    await bundle.apply([deployment('web', { container }), settings('2')], flags, 1);
    expect((await bundle.changes()).slice(-2)).toEqual(['patch deployments web', 'delete configmaps settings']);

    await bundle.apply([deployment('web', { container }), settings('2')], flags, 1);
    expect(await bundle.changes()).toEqual([]);
  });

  it.each([
    ['is blocked', {}, 3],
    ['is create-only', { 'vcsync.io/create-only': 'true' }, 0],
  ])('keep the old one alive while a referrer %s', async (_, annotations, status) => {
    const bundle = await newBundle(world.api);
    const flags = createFirst('ConfigMap');
    const template = { spec: { ...podTemplate('job', container).spec, restartPolicy: 'Never' } };
    const job = objectOf('batch/v1', 'Job', 'once', { metadata: { annotations }, spec: { template } });
    await bundle.apply([job, settings('1')], flags);
    await bundle.writes();
    const report = await bundle.apply([job, settings('2')], flags, status);
    expect(report.warnings).toEqual([
      expect.stringContaining(`/settings stays until Job ${bundle.name}/once has moved`),
    ]);
    expect(await bundle.changes()).toEqual([`create configmaps ${report.changes[0].target.name}`]);
    await bundle.expectQuiet([job, settings('2')], flags, status);
  });

  it('follow a Role, a class and a Service too', async () => {
    const bundle = await newBundle(world.api);
    const rbac = 'rbac.authorization.k8s.io';
    const manifests = (changed: boolean) => [
      objectOf(`${rbac}/v1`, 'Role', 'reader', {
        rules: [{ apiGroups: [''], resources: ['pods'], verbs: [changed ? 'list' : 'get'] }],
      }),
      objectOf(`${rbac}/v1`, 'RoleBinding', 'reader', { roleRef: { apiGroup: rbac, kind: 'Role', name: 'reader' } }),
      objectOf('networking.k8s.io/v1', 'IngressClass', bundle.name, {
        spec: { controller: `example.test/${changed}` },
      }),
      objectOf('v1', 'Service', 'web', { spec: { clusterIP: changed ? 'None' : undefined, ports: [{ port: 80 }] } }),
      objectOf('networking.k8s.io/v1', 'Ingress', 'web', {
        spec: { ingressClassName: bundle.name, defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
      }),
    ];
    const flags = rulesFlags({
      immutableFields: [{ group: rbac, kind: 'Role', fields: ['rules'] }],
      replaceRules: [
        { match: { kind: 'RoleBinding' }, strategy: 'recreate' },
        { match: {}, strategy: 'create-first' },
      ],
    });
    await bundle.apply(manifests(false), flags);
    const { changes } = await bundle.apply(manifests(true), flags);
    const nameOf = (kind: string) => changes.find((change: any) => change.kind === kind).target.name;
    expect((await bundle.get('rolebindings', 'reader')).roleRef.name).toBe(nameOf('Role'));
    expect((await bundle.get('ingresses', 'web')).spec).toMatchObject({
      ingressClassName: nameOf('IngressClass'),
      defaultBackend: { service: { name: nameOf('Service') } },
    });
    expect([await bundle.get('roles', 'reader'), await bundle.get('services', 'web')]).toEqual([undefined, undefined]);
    await bundle.expectQuiet(manifests(true), flags);
  });
});
