import { describe, expect, it, onTestFinished } from 'vitest';
import { spawnVcsync, vcsync } from '../support/program.js';
import { startProxy, type ProxiedRequest } from '../support/proxy.js';
import { merged, realWrites } from './bundle.js';
import { INSTALLERS, managersOf, newRelease, type Release } from './installers.js';
import {
  claimTemplate,
  configMap,
  DELETES_CLAIMS,
  deployment,
  PARALLEL,
  podTemplate,
  service,
  statefulSet,
} from './manifests.js';
import { useWorkloadCluster } from './sets.js';

const { world } = useWorkloadCluster();

const ORPHAN = ['--strategy', 'orphan'];
const RECREATE = ['--strategy', 'recreate'];
const JSON_OUTPUT = ['-o', 'json'];

const secret = (password: string, rest: any = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'web' },
  stringData: { password },
  ...rest,
});
const POD_NAME = { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };
const database = (size: string, container: any = {}, spec: any = {}) =>
  statefulSet({
    replicas: null,
    volumeClaimTemplates: [claimTemplate('data', size)],
    template: {
      metadata: { annotations: { note: 'a' } },
      spec: {
        containers: [
          {
            name: 'app',
            image: 'example.test/app:1',
            workingDir: '/a',
            ports: [{ containerPort: 80 }],
            env: [POD_NAME, { name: 'A', value: 'a' }],
            ...container,
          },
        ],
      },
    },
    ...spec,
  });

describe.each(INSTALLERS)('an object of %s', (installer) => {
  it('is replaced with the same managers and Pods, and its installer can go on changing it', async () => {
    const release = await newRelease(world.cluster, installer);
    await release.install([secret('first'), service('web'), database('1Gi')]);
    const created = await release.get('sts', 'web');
    await world.cluster.patch(
      created,
      { spec: { template: { metadata: { annotations: { restartedAt: 'today' } } } } },
      'kubectl-rollout',
    );
    await world.cluster.patch(created, { spec: { replicas: 2 } }, 'autoscaler', 'scale');
    await expect
      .poll(async () => (await release.get('sts', 'web')).status)
      .toMatchObject({ readyReplicas: 2, updatedReplicas: 2 });
    const [old, pods] = [await release.get('sts', 'web'), await release.uids('pods', 'pvc')];

    const input = [
      secret('second'),
      service('web', { ports: [{ port: 81 }] }),
      configMap('new', { a: 'b' }),
      database('2Gi'),
    ];
    const { changes } = (await release.replace(input, [...ORPHAN, ...JSON_OUTPUT])).json;

    expect(changes).toMatchObject([
      {
        action: 'replace',
        fields: ['spec.volumeClaimTemplates[*].spec.resources.requests.storage'],
        consequences: ['2 Pods kept and adopted', '2 PVCs kept', '2 PVCs grown'],
      },
    ]);
    const requests = await release.requests();
    expect(requests).not.toContain('dry patch secrets web');
    expect([...new Set(realWrites(requests))]).toEqual([
      'delete statefulsets web',
      'create statefulsets web',
      'patch statefulsets web',
      'patch persistentvolumeclaims data-web-0',
      'patch persistentvolumeclaims data-web-1',
    ]);
    const replaced = await release.get('sts', 'web');
    expect(replaced.metadata.uid).not.toBe(old.metadata.uid);
    expect(managersOf(replaced)).toEqual(managersOf(old));
    expect([replaced.metadata.labels, replaced.metadata.annotations]).toEqual([
      old.metadata.labels,
      old.metadata.annotations,
    ]);
    await release.expectNoTrace('sts', 'pods', 'pvc');
    expect((await release.replace(input, ORPHAN)).stdout).toBe('4 unchanged.\n');
    expect(realWrites(await release.requests())).toEqual([]);

    await release.install(input);
    expect((await release.get('sts', 'web')).spec).toEqual({
      ...old.spec,
      volumeClaimTemplates: replaced.spec.volumeClaimTemplates,
    });
    expect(await release.uids('pods', 'pvc')).toEqual(pods);
    await release.install([database('2Gi', { image: 'example.test/app:2', workingDir: undefined, env: [POD_NAME] })]);
    const [container] = (await release.get('sts', 'web')).spec.template.spec.containers;
    expect([container.image, container.workingDir, container.env.length]).toEqual(['example.test/app:2', undefined, 1]);
  });

  it('gets the changed, added and removed fields of the manifest, so that its installer has nothing left to roll out', async () => {
    const release = await newRelease(world.cluster, installer);
    await release.install([database('1Gi', { readinessProbe: { tcpSocket: { port: 80 } } }, PARALLEL)]);
    const edits = { image: 'example.test/app:2', workingDir: undefined, env: [POD_NAME, { name: 'B', value: 'b' }] };
    const template = claimTemplate('data');
    const next = (container: any) =>
      database('1Gi', container, { volumeClaimTemplates: [merged(template, { spec: { storageClassName: null } })] });

    const { changes } = (await release.replace([next(edits)], [...ORPHAN, ...JSON_OUTPUT])).json;

    const fields = ['spec.podManagementPolicy', 'spec.volumeClaimTemplates[*].spec.storageClassName'];
    // kubectl's server-side apply keeps no manifest, so the defaults inside the claim template are listed too.
    expect(changes[0].fields).toEqual(installer.endsWith('--server-side') ? expect.arrayContaining(fields) : fields);
    const { spec } = await release.get('sts', 'web');
    expect(spec.podManagementPolicy).toBe('OrderedReady');
    expect(JSON.stringify(spec)).not.toMatch(/readinessProbe|workingDir|storageClassName|"A"/);
    await release.install([next(edits)]);
    expect((await release.get('sts', 'web')).spec).toEqual(spec);
    await release.install([next({ ...edits, image: 'example.test/app:3', env: undefined })]);
    const [container] = (await release.get('sts', 'web')).spec.template.spec.containers;
    expect([container.image, container.env]).toEqual(['example.test/app:3', undefined]);
  });

  it("keeps a Service's addresses and others' Secret keys, and gives a Job a new selector", async () => {
    const release = await newRelease(world.cluster, installer);
    const job = (image: string) => ({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'web' },
      spec: { template: merged(podTemplate(image), { spec: { restartPolicy: 'Never' } }) },
    });
    const objects = (version: number, headless: any) => [
      job(`example.test/job:${version}`),
      service('balanced', { type: 'LoadBalancer', loadBalancerClass: `example.test/v${version}` }),
      service('web', headless),
      secret(`password-${version}`, { immutable: version > 1, type: `example.test/v${version}` }),
      deployment({
        replicas: 0,
        selector: {
          matchLabels: version > 1 ? null : { app: 'web' },
          matchExpressions: version > 1 ? [{ key: 'app', operator: 'Exists' }] : null,
        },
        strategy: version > 1 ? { type: 'Recreate' } : null,
      }),
    ];
    await release.install(objects(1, { type: 'NodePort' }));
    await world.cluster.patch(await release.get('secret', 'web'), { data: { added: btoa('by-others') } });
    const balanced = (await release.get('service', 'balanced')).spec;

    const input = objects(2, { clusterIP: 'None' });
    const { stdout } = await release.replace(input, RECREATE);

    expect(stdout).toMatch(/^Plan: 5 to replace[^]*^5 replaced/m);
    expect(stdout).not.toMatch(new RegExp(`password-2|${btoa('password-2')}`));
    expect((await release.get('service', 'balanced')).spec).toEqual({
      ...balanced,
      loadBalancerClass: 'example.test/v2',
    });
    expect((await release.get('secret', 'web')).data).toEqual({
      password: btoa('password-2'),
      added: btoa('by-others'),
    });
    const { metadata, spec } = await release.get('job', 'web');
    expect(Object.values(spec.selector.matchLabels)).toEqual([metadata.uid]);
    await release.expectNoTrace('jobs', 'services', 'deployments');
    const specs = async () => (await release.list('jobs', 'services', 'deployments')).map((one) => one.spec);
    const before = await specs();
    await release.install(input);
    expect(await specs()).toEqual(before);
  });
});

describe('vcsync replace', () => {
  const settings = (value: string) => configMap('settings', { a: value });

  it('sends nothing, not even a dry run, for unchanged objects, missing ones and hooks', async () => {
    const release = await newRelease(world.cluster, 'Helm 4');
    await release.install([database('1Gi'), service('web'), secret('first')]);
    await world.cluster.create(configMap('hook', { a: 'old' }, { metadata: { namespace: release.name } }));
    const hook = configMap('hook', { a: 'new' }, { metadata: { annotations: { 'helm.sh/hook': 'test' } } });
    await release.replace([database('1Gi'), service('web'), secret('random'), settings('1'), hook], ORPHAN);
    expect(await release.requests()).toEqual([]);
  });

  it('deletes nothing if any replacement is invalid or blocked, or in a dry run', async () => {
    const release = await newRelease(world.cluster, 'kubectl apply');
    await release.install([settings('1'), database('1Gi')]);
    const invalid = await release.replace([settings('2'), database('2Gi', {}, { minReadySeconds: -1 })], ORPHAN, 1);
    expect(invalid.stderr).toContain('settings was not replaced');
    const renamed = [settings('2'), database('1Gi', {}, { serviceName: 'other' })];
    expect((await release.replace(renamed, ORPHAN, 3)).stdout).toContain('--allow-pod-restart');
    expect((await release.replace([settings('2')], [], 3)).stdout).toContain('pass --strategy');
    const rules = release.file([{ replaceRules: [{ match: {}, strategy: 'create-first' }] }]);
    expect((await release.replace([settings('2')], ['--rules', rules], 3)).stdout).toContain('renames the object');
    expect((await release.replace([settings('2')], ['--strategy', 'create-first'], 2)).stderr).toContain('renames');
    expect((await release.replace([], ORPHAN, 2)).stderr).toContain('holds no manifests');
    expect((await release.replace([settings('2')], [...ORPHAN, '--dry-run', '--exit-code'], 4)).stdout).toContain(
      '+ data.a: "2"',
    );
    expect((await release.requests()).filter((request) => !request.startsWith('dry '))).toEqual([]);
  });

  it('is named by apply --adopt for a Helm release, and refuses what a bundle has adopted', async () => {
    const release = await newRelease(world.cluster, 'Helm 4');
    await release.install([settings('1')]);
    const adopt = async () =>
      vcsync([
        'apply',
        '--adopt',
        '--name=base',
        '-f',
        release.file([settings('1')]),
        '-n',
        release.name,
        '--kubeconfig',
        release.kubeconfig,
      ]);
    expect((await adopt()).stderr).toMatch(
      /warning: the Helm release \S+\/web owns ConfigMap \S+settings.*vcsync replace/,
    );
    expect((await adopt()).stderr).toBe('');
    await release.requests();
    expect((await release.replace([settings('2')], RECREATE, 3)).stdout).toContain('belongs to the bundle base');
    expect(await release.requests()).toEqual([]);
  });

  it("keeps a Deployment's Pods, and replaces a StorageClass and a custom resource in the same run", async () => {
    const release = await newRelease(world.cluster, 'Helm 4');
    const group = `${release.name}.example.test`;
    const spec = {
      type: 'object',
      'x-kubernetes-preserve-unknown-fields': true,
      properties: { size: { type: 'integer' } },
      'x-kubernetes-validations': [{ rule: 'self.size >= oldSelf.size' }],
    };
    const crd = await world.cluster.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `disks.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind: 'Disk', plural: 'disks' },
        versions: [
          {
            name: 'v1',
            served: true,
            storage: true,
            schema: { openAPIV3Schema: { type: 'object', properties: { spec } } },
          },
        ],
      },
    });
    await expect
      .poll(async () => (await world.cluster.read(crd)).status.conditions)
      .toContainEqual(expect.objectContaining({ type: 'Established', status: 'True' }));
    const labels = { app: 'web', tier: 'front' };
    const objects = (matchLabels: any, parameters: any, disk: any) => [
      deployment({ selector: { matchLabels }, template: podTemplate(undefined, labels) }),
      {
        apiVersion: 'storage.k8s.io/v1',
        kind: 'StorageClass',
        metadata: { name: release.name, labels: { 'app.kubernetes.io/managed-by': 'chart' } },
        provisioner: 'example.test/a',
        parameters,
      },
      { apiVersion: `${group}/v1`, kind: 'Disk', metadata: { name: 'data' }, spec: disk },
    ];
    await release.install(objects(labels, { a: '1', b: '2' }, { size: 2, extra: { list: [1] } }));
    await expect.poll(async () => (await release.get('deployment', 'web')).status.readyReplicas).toBe(2);
    const pods = await release.uids('pods', 'replicasets');

    const input = objects({ app: 'web' }, { a: '1' }, { size: 1 });
    // The garbage collector learns of a new kind late, and `orphan` would wait for that.
    const rules = release.file([{ replaceRules: [{ match: { group, kind: 'Disk' }, strategy: 'recreate' }] }]);
    expect((await release.replace(input, [...ORPHAN, '--rules', rules])).stdout).toContain('3 replaced');

    const storageClass = await world.cluster.get('storageclasses', undefined, release.name);
    expect([storageClass.parameters, storageClass.metadata.labels]).toEqual([
      { a: '1' },
      { 'app.kubernetes.io/managed-by': 'Helm' },
    ]);
    expect(Object.keys(managersOf(storageClass))).toEqual(['helm Apply']);
    expect((await release.get(`disks.${group}`, 'data')).spec).toEqual({ size: 1 });
    await release.expectNoTrace('deployments', 'replicasets', `disks.${group}`);
    await release.install(input);
    expect(await release.uids('pods', 'replicasets')).toEqual(pods);
  });

  it.each(['Helm 3', 'kubectl apply --server-side'] as const)(
    'removes what %s would remove from inside an atomic value',
    async (installer) => {
      const release = await newRelease(world.cluster, installer);
      const set = (size: string, keys: string[], secretKeyRef: any) =>
        merged(database(size, { env: [{ name: 'A', valueFrom: { secretKeyRef } }] }), {
          spec: { template: { spec: { tolerations: keys.map((key) => ({ key, operator: 'Exists' })) } } },
        });
      await release.install([set('1Gi', ['a', 'b'], { name: 'old', key: 'a', optional: true })]);
      const input = [set('2Gi', ['a'], { name: 'new', key: 'a' })];
      await release.replace(input, ORPHAN);
      const { spec } = await release.get('sts', 'web');
      await release.install(input);
      expect((await release.get('sts', 'web')).spec).toEqual(spec);
    },
  );

  it('leaves out a default that the new manifest rules out', async () => {
    const release = await newRelease(world.cluster, 'kubectl apply');
    await release.install([database('1Gi')]);
    await release.replace([database('2Gi', {}, { updateStrategy: { type: 'OnDelete' } })], ORPHAN);
    expect((await release.get('sts', 'web')).spec.updateStrategy).toEqual({ type: 'OnDelete' });
  });

  it.each(['denied by a policy', 'forbidden: User "x" cannot delete resource "statefulsets" in API group "apps"'])(
    'leaves the object as it was, and no record, if the delete fails with: %s',
    async (message) => {
      const { release, old } = await installed();
      const proxy = await startProxy(world.cluster.plane);
      onTestFinished(async () => proxy.close());
      proxy.on(
        { verb: 'delete', resource: 'statefulsets' },
        { status: 403, body: { kind: 'Status', code: 403, reason: 'Forbidden', message } },
      );
      const flags = ['-f', release.file([database('2Gi')]), ...ORPHAN, '-n', release.name];
      const { status, stdout, stderr } = await vcsync(['replace', ...flags, '--kubeconfig', proxy.kubeconfig]);
      expect(status, stdout + stderr).toBe(1);
      const set = await release.get('sts', 'web');
      expect([set.metadata.uid, set.spec, managersOf(set)]).toEqual([old.metadata.uid, old.spec, managersOf(old)]);
      await release.expectNoTrace('sts', 'pvc');
    },
  );

  /** Kills the command when one of its writes has landed. Returns false if the command has ended before that write. */
  async function killed(release: Release, input: any[], at: number) {
    const proxy = await startProxy(world.cluster.plane);
    onTestFinished(async () => proxy.close());
    let writes = 0;
    const isFatal = (request: ProxiedRequest) => request.write && ++writes === at;
    const die = async () => process.stop('SIGKILL');
    proxy.on(isFatal, { after: die });
    const process = spawnVcsync([
      'replace',
      '-f',
      release.file(input),
      ...ORPHAN,
      '-n',
      release.name,
      '--kubeconfig',
      proxy.kubeconfig,
    ]);
    return (await process.exited) === null;
  }

  async function installed() {
    const release = await newRelease(world.cluster, 'kubectl apply --server-side');
    await release.install([database('1Gi')]);
    await world.cluster.patch(await release.get('sts', 'web'), {
      metadata: { labels: { team: 'x' } },
      spec: DELETES_CLAIMS,
    });
    await expect
      .poll(async () => (await release.get('sts', 'web')).status)
      .toMatchObject({ readyReplicas: 1, observedGeneration: 2 });
    return { release, old: await release.get('sts', 'web'), uids: await release.uids('pods', 'pvc') };
  }

  it('finishes after kill -9 at any write, with the managers and the metadata of the old object', async () => {
    const play = async (at: number) => {
      const { release, old, uids } = await installed();
      const wasKilled = await killed(release, [database('2Gi')], at);
      await release.replace([database('2Gi')], ORPHAN);
      const set = await release.get('sts', 'web');
      expect([managersOf(set), set.metadata.labels], `write ${at}`).toEqual([managersOf(old), { team: 'x' }]);
      expect(set.spec).toMatchObject({ ...DELETES_CLAIMS, volumeClaimTemplates: [claimTemplate('data', '2Gi')] });
      expect((await release.get('pvc', 'data-web-0')).spec.resources.requests.storage).toBe('2Gi');
      expect(await release.uids('pods', 'pvc')).toEqual(uids);
      await release.expectNoTrace('sts', 'pods', 'pvc');
      return wasKilled;
    };
    let at = 1;
    while ((await Promise.all([play(at), play(at + 1), play(at + 2)])).every(Boolean)) at += 3;
    expect(at).toBeGreaterThanOrEqual(7);
  });

  it('undoes its preparation if the manifest is changed back before the delete', async () => {
    const { release, old } = await installed();
    await killed(release, [database('2Gi')], 2);
    expect((await release.get('sts', 'web')).spec.persistentVolumeClaimRetentionPolicy.whenDeleted).toBe('Retain');
    expect((await release.replace([database('1Gi')], ORPHAN)).stdout).toBe('1 unchanged.\n');
    const set = await release.get('sts', 'web');
    expect([set.metadata.uid, set.spec, managersOf(set)]).toEqual([old.metadata.uid, old.spec, managersOf(old)]);
    await release.expectNoTrace('sts', 'pvc');
  });

  it('does not grow a PVC to a recorded size that the corrected manifest no longer has', async () => {
    const release = await newRelease(world.cluster, 'kubectl apply');
    await release.install([database('1Gi')]);
    await expect.poll(async () => (await release.get('sts', 'web')).status).toMatchObject({ readyReplicas: 1 });
    const size = async () => (await release.get('pvc', 'data-web-0')).spec.resources.requests.storage;
    await killed(release, [database('200Gi')], 2);

    expect((await release.replace([database('2Gi')], ORPHAN, 3)).stdout).toContain('"data" is smaller');
    expect(await size()).toBe('1Gi');
    await release.replace([database('300Gi')], ORPHAN);
    expect(await size()).toBe('300Gi');
    expect((await release.requests()).filter((request) => request.startsWith('patch persistent'))).toHaveLength(1);
    await release.expectNoTrace('sts', 'pods', 'pvc');
  });

  it('creates a missing object from a corrected manifest if the recorded replacement is refused', async () => {
    const release = await newRelease(world.cluster, 'kubectl apply');
    await release.install([secret('first')]);
    await world.cluster.patch(await release.get('secret', 'web'), { data: { added: btoa('by-others') } });
    await killed(release, [secret('', { type: 'kubernetes.io/ssh-auth', stringData: { 'ssh-privatekey': 'a' } })], 2);
    expect(await release.get('secret', 'web')).toBeUndefined();
    // The recorded type needs a key that this manifest lacks.
    await release.replace([secret('second', { type: 'kubernetes.io/basic-auth' })], ORPHAN);
    const { type, data } = await release.get('secret', 'web');
    expect([type, data]).toEqual(['kubernetes.io/basic-auth', { password: btoa('second'), added: btoa('by-others') }]);
    await release.expectNoTrace();
  });

  it('reaches a manifest that has changed while the object was missing', async () => {
    const release = await newRelease(world.cluster, 'kubectl apply');
    await release.install([settings('1')]);
    const old = await release.get('cm', 'settings');
    await killed(release, [settings('2')], 2);
    expect(await release.get('cm', 'settings')).toBeUndefined();
    await release.replace([settings('3')], ORPHAN);
    const made = await release.get('cm', 'settings');
    expect([made.data, managersOf(made)]).toEqual([{ a: '3' }, managersOf(old)]);
    await release.expectNoTrace('cm');
  });
});
