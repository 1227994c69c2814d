import { describe, expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../support/proxy.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import {
  API_ADDRESS,
  bind,
  freezeWatchAtDelete,
  hasHostNamespaces,
  newWorkloads,
  startPod,
  statusOf,
} from './fixtures.js';

const world = useClusters({ host: {}, virtual: {}, old: { version: '1.30' } });

const claimsOf = (stored: string) => JSON.parse(Buffer.from(atob(stored).split('.')[1]!, 'base64url').toString());
const envOf = (copy: any) =>
  Object.fromEntries(copy.spec.containers[0].env.map(({ name, value, valueFrom }: any) => [name, value ?? valueFrom]));

async function running(spec: any = {}, on = world) {
  const tenant = await newWorkloads(on);
  const pod = await tenant.pod('web', spec);
  await tenant.sync();
  const copy = await startPod(world.host, await tenant.copyOf(pod));
  await tenant.sync();
  return { tenant, pod, copy };
}

describe("a Pod's copy", () => {
  it("has every reference translated, and sees its names, DNS and Services as the tenant's cluster has them", async () => {
    const tenant = await newWorkloads(world);
    const [settings, login, unused] = [
      await tenant.configMap('settings', { data: { DB_PORT: '1' } }),
      await tenant.secret('login'),
      await tenant.secret('unused'),
    ];
    const [dns, db] = [await tenant.service('dns'), await tenant.service('db')];
    const field = (name: string, fieldPath: string) => ({ name, valueFrom: { fieldRef: { fieldPath } } });
    const pod = await tenant.pod(
      'web',
      {
        containers: [
          {
            ...{ name: 'app', image: 'app:1', envFrom: [{ configMapRef: { name: 'settings' } }] },
            env: [
              field('NAME', 'metadata.name'),
              field('NS', 'metadata.namespace'),
              field('SA', 'spec.serviceAccountName'),
              { name: 'KEY', valueFrom: { secretKeyRef: { name: 'login', key: 'k' } } },
            ],
          },
        ],
        imagePullSecrets: [{ name: 'login' }],
        volumes: [
          { name: 'labels', downwardAPI: { items: [{ path: 'l', fieldRef: { fieldPath: 'metadata.labels' } }] } },
          {
            name: 'scratch',
            ephemeral: {
              volumeClaimTemplate: {
                spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
              },
            },
          },
        ],
        dnsConfig: { options: [{ name: 'ndots', value: '2' }], searches: ['corp.example'] },
      },
      { labels: { app: 'web' } },
    );
    await tenant.sync();

    const copy = await tenant.copyOf(pod);
    const nameOf = async (source: any) => (await tenant.copyOf(source)).metadata.name;
    const env = envOf(copy);
    const seen = (name: string) => copy.metadata.annotations[/'(.*)'/.exec(env[name].fieldRef.fieldPath)![1]!];
    expect([seen('NAME'), seen('NS'), seen('SA')]).toEqual(['web', tenant.name, 'default']);
    expect(copy.metadata.annotations['vcsync.io/labels']).toBe(`app="web"\ncase="${tenant.name}"`);
    expect(env).toMatchObject({
      KUBERNETES_SERVICE_HOST: API_ADDRESS,
      DB_SERVICE_HOST: db.spec.clusterIP,
      KEY: { secretKeyRef: { name: await nameOf(login) } },
    });
    expect(env).not.toHaveProperty('DB_PORT');
    expect(copy.spec).toMatchObject({
      ...{ hostname: 'web', automountServiceAccountToken: false, enableServiceLinks: false, dnsPolicy: 'None' },
      containers: [{ envFrom: [{ configMapRef: { name: await nameOf(settings) } }] }],
      imagePullSecrets: [{ name: await nameOf(login) }],
      hostAliases: [{ ip: API_ADDRESS, hostnames: expect.arrayContaining(['kubernetes.default.svc']) }],
      dnsConfig: {
        nameservers: [dns.spec.clusterIP],
        searches: [`${tenant.name}.svc.cluster.local`, 'svc.cluster.local', 'cluster.local', 'corp.example'],
        options: [{ name: 'ndots', value: '2' }],
      },
    });
    expect(copy.spec.volumes[1].persistentVolumeClaim.claimName).toMatch(
      hasHostNamespaces() ? /^web-scratch$/ : /^web-scratch-/,
    );
    expect(JSON.stringify(copy.spec)).not.toContain('serviceAccountToken');
    expect([await tenant.copyOf(unused), await tenant.reasons(pod)]).toEqual([undefined, []]);

    // A new Service would translate it differently now.
    await tenant.service('later');
    const waiting = (name: string) => ({ waiting: { message: `secret "${name}" not found` } });
    const containerStatuses = [
      { ...statusOf(copy, 'Running').containerStatuses[0], state: waiting(await nameOf(login)) },
    ];
    const stalled = await world.host.setStatus(copy, { containerStatuses });
    await tenant.sync();
    expect(await tenant.copyOf(pod)).toEqual(stalled);
    expect((await world.virtual.read(pod)).status.containerStatuses[0].state).toEqual(waiting('login'));
    await tenant.expectQuietRestart();
  });

  it('is made with a warning where the tenant has no DNS, and takes the operator’s patches', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.toHost.pods.patches = [{ path: 'spec.containers[*].image', match: '^', replace: 'mirror.example/' }];
    const pod = await tenant.pod('web');
    await tenant.sync();
    expect((await tenant.copyOf(pod)).spec).toMatchObject({
      dnsPolicy: 'Default',
      containers: [{ image: 'mirror.example/app:1' }],
    });
    expect(await tenant.reasons(pod)).toEqual([expect.stringContaining('DNS Service')]);
    await tenant.expectQuietRestart();
  });

  it('keeps its image when a patch changes, and gets the patch with a new image or a debugger', async () => {
    const { tenant, pod, copy } = await running();
    const rewrite = (registry: string) =>
      (tenant.entry.toHost.pods.patches = ['containers', 'ephemeralContainers'].map((list) => ({
        path: `spec.${list}[*].image`,
        match: '^',
        replace: `${registry}/`,
      })));
    rewrite('first.example');
    await tenant.expectQuietRestart();
    await world.virtual.patch(pod, [{ op: 'replace', path: '/spec/containers/0/image', value: 'app:2' }]);
    const ephemeralContainers = [{ name: 'debug', image: 'sh:1' }];
    await world.virtual.patch(pod, { spec: { ephemeralContainers } }, 'kubectl', 'ephemeralcontainers');
    await tenant.sync();
    expect((await world.host.read(copy)).spec).toMatchObject({
      containers: [{ image: 'first.example/app:2' }],
      ephemeralContainers: [{ image: 'first.example/sh:1' }],
    });
    rewrite('second.example');
    await tenant.expectQuietRestart();
  });

  it('is not made before an edit to a ConfigMap that it reads has arrived', async () => {
    const tenant = await newWorkloads(world);
    const proxy = await tenant.proxy('host');
    const settings = await tenant.configMap('settings', { data: { mode: 'old' } });
    const volumes = [{ name: 'v', configMap: { name: 'settings' } }];
    await tenant.pod('earlier', { volumes });
    await tenant.run();
    await tenant.awaitCopy(settings);
    const held = proxy.hold({ verb: 'patch', resource: 'configmaps' });
    await world.virtual.patch(settings, { data: { mode: 'new' } });
    await expect.poll(() => held.hits).toHaveLength(1);
    const pod = await tenant.pod('reader', { volumes, automountServiceAccountToken: false });
    await tenant.awaitCopy(await tenant.pod('later'));
    expect(await tenant.copyOf(pod)).toBeUndefined();
    held.release();
    await tenant.awaitCopy(pod);
    expect((await tenant.copyOf(settings)).data).toEqual({ mode: 'new' });
  });

  it("keeps the host's sidecar, which the tenant never sees, through an image change", async () => {
    const sidecar = { op: 'add', path: '/spec/containers/0', value: { name: 'proxy', image: 'proxy:1' } };
    await startWebhook(world.host, { resources: ['pods'], operations: ['CREATE'], rule: () => ({ patch: [sidecar] }) });
    const { tenant, pod, copy } = await running();
    await world.virtual.patch(pod, [{ op: 'replace', path: '/spec/containers/0/image', value: 'app:2' }]);
    await tenant.sync();
    expect(await world.host.read(copy)).toMatchObject({
      metadata: { uid: copy.metadata.uid },
      spec: { containers: [{ image: 'proxy:1' }, { image: 'app:2' }] },
    });
    expect((await world.virtual.read(pod)).status.containerStatuses.map(({ name }: any) => name)).toEqual(['app']);
    await tenant.expectQuietRestart();
  });

  it('follows ephemeral containers, a resize and readiness gates, and refuses a privileged debugger', async () => {
    const resources = (cpu: string) => ({ requests: { cpu } });
    const { tenant, pod, copy } = await running({
      containers: [{ name: 'app', image: 'app:1', resources: resources('1') }],
      readinessGates: [{ conditionType: 'example.test/ok' }],
    });
    await world.host.patch(
      copy,
      [{ op: 'add', path: '/status/containerStatuses/0/resources', value: resources('1') }],
      'kubelet',
      'status',
    );
    await tenant.sync();
    const debuggers = [
      { name: 'debug', image: 'sh:1' },
      { name: 'root', image: 'sh:1', securityContext: { privileged: true } },
    ];
    await world.virtual.patch(pod, { spec: { ephemeralContainers: debuggers } }, 'kubectl', 'ephemeralcontainers');
    await world.virtual.patch(
      pod,
      [{ op: 'replace', path: '/spec/containers/0/resources', value: resources('2') }],
      'kubectl',
      'resize',
    );
    await world.virtual.patch(
      pod,
      [{ op: 'add', path: '/status/conditions/-', value: { type: 'example.test/ok', status: 'True' } }],
      'gatekeeper',
      'status',
    );
    await tenant.sync();

    const { spec, status, metadata } = await world.host.read(copy);
    expect([metadata.uid, spec.ephemeralContainers.map(({ name }: any) => name), spec.containers[0].resources]).toEqual(
      [copy.metadata.uid, ['debug'], resources('2')],
    );
    for (const { conditions } of [status, (await world.virtual.read(pod)).status]) {
      expect(conditions.map(({ type, status }: any) => `${type} ${status}`)).toEqual([
        'PodScheduled True',
        'Ready True',
        'example.test/ok True',
      ]);
    }
    expect(await tenant.reasons(pod)).toContainEqual(expect.stringMatching(/^Refused: .*privileged/));
    expect((await world.virtual.read(pod)).status.ephemeralContainerStatuses).toMatchObject([
      { name: 'root', state: { terminated: { reason: 'Refused', message: expect.stringContaining('privileged') } } },
    ]);
    await tenant.expectQuietRestart();
  });

  it('is narrowed and released behind a scheduling gate, but gets no network that it asks for there', async () => {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web', { schedulingGates: [{ name: 'example.test/queue' }] });
    await tenant.sync();
    const networks = 'k8s.v1.cni.cncf.io/networks';
    await world.virtual.patch(pod, {
      metadata: { annotations: { [networks]: 'storage' } },
      spec: { schedulingGates: null, nodeSelector: { zone: 'a' } },
    });
    await tenant.sync(1);
    const { spec, metadata } = await tenant.copyOf(pod);
    expect([spec.schedulingGates, spec.nodeSelector, metadata.annotations[networks]]).toEqual([
      undefined,
      { zone: 'a' },
      undefined,
    ]);
    expect(await tenant.reasons(pod)).toContainEqual(expect.stringMatching(/^Refused: .*cni\.cncf/));
    await tenant.expectQuietRestart(1);
  });
});

describe("a Pod's status", () => {
  it('comes back with its node, and Ready survives a binding in the same instant', async () => {
    const tenant = await newWorkloads(world);
    await tenant.run();
    const pods = await Promise.all([1, 2, 3, 4, 5].map(async (index) => tenant.pod(`web-${index}`)));
    await Promise.all(pods.map(async (pod) => startPod(world.host, await tenant.awaitCopy(pod))));
    const ready = {
      spec: { nodeName: 'node-1' },
      status: { phase: 'Running', conditions: [{ type: 'PodScheduled' }, { type: 'Ready', status: 'True' }] },
    };
    for (const pod of pods) {
      await expect.poll(async () => world.virtual.read(pod)).toMatchObject(ready);
      expect(await tenant.copyOf(pod)).toMatchObject(ready);
    }
    const node = async () =>
      (await world.virtual.list('nodes')).find(({ metadata }) => metadata.name === 'node-1')?.status.conditions;
    await expect.poll(node).toMatchObject([{ type: 'Ready', status: 'True' }]);
  });

  it('converges, and the writes stop, where the tenant’s server is older and drops a field', async () => {
    const { tenant, pod, copy } = await running({}, { ...world, virtual: world.old });
    await world.host.patch(
      copy,
      [
        { op: 'add', path: '/status/containerStatuses/0/user', value: { linux: { uid: 1, gid: 1 } } },
        { op: 'replace', path: '/status/containerStatuses/0/restartCount', value: 1 },
      ],
      'kubelet',
      'status',
    );
    expect((await world.host.read(copy)).status.containerStatuses[0].user).toBeDefined();
    await tenant.sync();
    expect((await world.old.read(pod)).status.containerStatuses).toEqual([
      { ...copy.status.containerStatuses[0], restartCount: 1 },
    ]);
    await tenant.expectQuietRestart();
  });

  it("arrives though the tenant's server rejects every update of its metadata", async () => {
    await startWebhook(world.virtual, {
      resources: ['pods'],
      operations: ['UPDATE'],
      rule: () => ({ deny: 'no edits' }),
    });
    const { pod } = await running();
    expect((await world.virtual.read(pod)).status.phase).toBe('Running');
  });
});

describe('deleting a Pod', () => {
  it("gives the host's Pod the same grace, and the tenant's goes last", async () => {
    const { tenant, pod, copy } = await running();
    await world.virtual.delete(pod, 77);
    await tenant.sync();
    expect((await world.host.read(copy)).metadata.deletionGracePeriodSeconds).toBe(77);
    expect(await world.virtual.read(pod)).toBeDefined();
    await tenant.expectQuietRestart();

    await world.host.delete(copy, 0);
    await tenant.sync();
    expect([await world.virtual.read(pod), await tenant.copies('pods'), await tenant.copies('secrets')]).toEqual([
      undefined,
      [],
      [],
    ]);
  });

  it.each([
    ['a running Pod', true],
    ['a Pod that has no node', false],
  ])(
    'with no grace period: one sync deletes the token Secret of %s, even if the watch is late',
    async (_, isRunning) => {
      const tenant = await newWorkloads(world);
      const pod = await tenant.pod('web');
      await tenant.sync();
      if (isRunning) await startPod(world.host, await tenant.copyOf(pod));
      await tenant.sync();
      await world.virtual.delete(pod, 0);
      const proxy = await tenant.proxy('host');
      freezeWatchAtDelete(proxy, 'pods');

      await tenant.sync();
      expect(proxy.requests({ verb: 'delete' }).map(({ resource }) => resource)).toEqual(['pods', 'secrets']);
      await tenant.expectQuietRestart();
    },
  );

  it('with no grace period: the token Secret is reported as a waiting delete if the host refuses to delete the Pod', async () => {
    const { tenant, pod } = await running();
    await world.virtual.delete(pod, 0);
    const proxy = await tenant.proxy('host');
    proxy.on({ verb: 'delete', resource: 'pods' }, { status: 422 });

    const { changes } = await tenant.sync(1);
    expect(changes.filter(({ kind }: any) => kind === 'Secret')).toMatchObject([
      { action: 'delete', reason: "the host's Pod still uses it" },
    ]);
    expect(proxy.requests({ verb: 'delete', resource: 'secrets' })).toEqual([]);
  });

  it('with no grace period: one sync also removes the finalizer that an unfinished sleep has left', async () => {
    const { tenant, pod, copy } = await running();
    await world.host.patch(copy, { metadata: { finalizers: ['vcsync.io/sleep'] } });
    await world.virtual.delete(pod, 0);
    await tenant.sync();
    const { deletionTimestamp, finalizers } = (await world.host.read(copy)).metadata;
    expect([deletionTimestamp, finalizers]).toEqual([expect.any(String), undefined]);
  });

  it('and making it again gives a new Pod, which never gets the token of the old one', async () => {
    const { tenant, pod, copy } = await running();
    await world.virtual.delete(pod, 0);
    const again = await tenant.pod('web');
    await tenant.run();
    await expect.poll(async () => (await world.host.read(copy)).metadata.deletionTimestamp).toBeDefined();
    expect((await world.virtual.read(again)).status.phase).toBe('Pending');
    await world.host.delete(copy, 0);
    expect((await tenant.awaitCopy(again)).metadata.annotations['vcsync.io/uid']).toBe(again.metadata.uid);
    const [{ data }] = await tenant.copies('secrets');
    expect(Object.values<string>(data).map((token) => claimsOf(token)['kubernetes.io'].pod.uid)).toEqual([
      again.metadata.uid,
    ]);
  });

  it.each(['up', 'down'])('on the host never runs it again, with the syncer %s', async (state) => {
    const tenant = await newWorkloads(world);
    const [done, busy, placed, waiting] = await Promise.all(
      ['done', 'busy', 'placed', 'waiting'].map(async (id) => tenant.pod(id, { restartPolicy: 'Never' })),
    );
    const server = await tenant.pod('server');
    await tenant.sync();
    await startPod(world.host, await tenant.copyOf(done), 'Succeeded');
    await startPod(world.host, await tenant.copyOf(busy));
    await bind(world.host, await tenant.copyOf(placed));
    await tenant.sync();
    const syncer = state === 'up' ? await tenant.run() : undefined;
    for (const copy of await tenant.copies('pods')) await world.host.delete(copy, 0);
    if (!syncer) await tenant.sync();

    const phases = async () =>
      Promise.all([done, busy, placed, waiting].map(async (pod) => (await world.virtual.read(pod))?.status.phase));
    // Only a watch can tell that a copy never had a node. Unseen, it may have run to its end.
    await expect.poll(phases).toEqual(['Succeeded', undefined, 'Failed', syncer ? 'Pending' : 'Failed']);
    const remade = syncer ? [server, waiting] : [server];
    await Promise.all(remade.map(tenant.awaitCopy));
    await syncer?.stop('SIGTERM');
    await tenant.sync();
    expect(await tenant.copies('pods')).toHaveLength(remade.length);
    await tenant.expectQuietRestart();
  });

  it('on the host as it succeeds leaves the result, however far behind the syncer is', async () => {
    const tenant = await newWorkloads(world);
    const proxy = await startProxy(world.virtual.plane);
    onTestFinished(async () => proxy.close());
    tenant.entry.kubeconfig = proxy.kubeconfig;
    const pod = await tenant.pod('once', { restartPolicy: 'Never' });
    await tenant.run();
    const copy = await tenant.awaitCopy(pod);
    await expect.poll(async () => (await world.virtual.read(pod)).status.conditions).toHaveLength(1);
    const held = proxy.hold({ subresource: 'binding' });
    await bind(world.host, copy);
    await expect.poll(() => held.hits).toHaveLength(1);
    await world.host.setStatus(copy, statusOf(copy, 'Succeeded'));
    await world.host.delete(copy);
    // The host's watch is in order, so by this Pod's status the deletion has been seen.
    const later = await tenant.pod('later');
    await world.host.setStatus(await tenant.awaitCopy(later), { message: 'seen' });
    await expect.poll(async () => (await world.virtual.read(later)).status.message).toBe('seen');
    held.release();
    await expect.poll(async () => (await world.virtual.read(pod)).status.phase).toBe('Succeeded');
    expect((await world.virtual.read(pod)).metadata.deletionTimestamp).toBeUndefined();
    expect(await tenant.copyOf(pod)).toBeUndefined();
  });

  it("before its binding has come back still gives the host's Pod its grace", async () => {
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web', { terminationGracePeriodSeconds: 45 }, { finalizers: ['example.test/hold'] });
    await tenant.sync();
    const copy = await startPod(world.host, await tenant.copyOf(pod));
    await world.virtual.delete(pod);
    await tenant.sync();
    expect((await world.host.read(copy))?.metadata.deletionGracePeriodSeconds).toBe(45);
  });

  it('that a finalizer holds is done once, and not again at each start', async () => {
    const { tenant, pod, copy } = await running();
    await world.virtual.patch(pod, { metadata: { finalizers: ['example.test/hold'] } });
    await world.virtual.delete(pod);
    await world.host.delete(copy, 0);
    await tenant.sync();
    expect((await world.virtual.read(pod)).metadata.deletionGracePeriodSeconds).toBe(0);
    await tenant.expectQuietRestart();
  });

  it("on the host, as by an eviction, starts the deletion of the tenant's Pod", async () => {
    const { tenant, pod, copy } = await running();
    await world.host.delete(copy, 20);
    await world.host.setStatus(copy, statusOf(copy, 'Running'));
    await tenant.sync();
    expect((await world.virtual.read(pod)).metadata.deletionGracePeriodSeconds).toBe(20);
  });
});

describe('a Pod that something else has started', () => {
  it('is reported, and is neither run again nor deleted', async () => {
    const tenant = await newWorkloads(world);
    const pod = await startPod(world.virtual, await tenant.pod('theirs'));
    await tenant.sync(1);
    expect([await world.virtual.read(pod), await tenant.copies('pods'), await tenant.copies('secrets')]).toEqual([
      pod,
      [],
      [],
    ]);
    expect(await tenant.reasons(pod)).toEqual([expect.stringContaining('another scheduler')]);
  });

  it('is left alone too where that was another tenant of the same cluster', async () => {
    const { tenant, pod } = await running();
    const other = await newWorkloads(world);
    other.entry.toHost = tenant.entry.toHost;
    await other.sync(1);
    expect([(await world.virtual.read(pod))?.status.phase, await other.copies('pods')]).toEqual(['Running', []]);
  });
});

describe('a token', () => {
  const volumes = [
    {
      name: 't',
      projected: { sources: [{ serviceAccountToken: { path: 'token', expirationSeconds: 600, audience: 'vault' } }] },
    },
  ];
  const spec = { volumes, automountServiceAccountToken: false };

  it("is the tenant's own, lasts as asked, is renewed when due across a restart, and goes with its account", async () => {
    const { tenant, pod, copy } = await running(spec);
    const { name, items } = copy.spec.volumes[0].projected.sources[0].secret;
    const secret = async () => world.host.get('secrets', tenant.copyNamespace, name);
    const token = async () => (await secret()).data[items[0].key];
    const first = await token();
    const { iat, exp, aud } = claimsOf(first);
    expect([items[0].path, exp - iat, aud]).toEqual(['token', 600, ['vault']]);
    const review = async (api: typeof world.host, stored: string) =>
      (
        await api.create({
          apiVersion: 'authentication.k8s.io/v1',
          kind: 'TokenReview',
          metadata: {},
          spec: { token: atob(stored), audiences: ['vault'] },
        })
      ).status.authenticated === true;
    expect([await review(world.virtual, first), await review(world.host, first)]).toEqual([true, false]);

    // The same token as it would be found some time later.
    const aged = (seconds: number) =>
      btoa(
        `h.${Buffer.from(JSON.stringify({ ...claimsOf(first), iat: Date.now() / 1000 - seconds, exp: Date.now() / 1000 - seconds + 600 })).toString('base64url')}.s`,
      );
    const young = aged(400);
    await world.host.patch(await secret(), { data: { [items[0].key]: young } });
    await tenant.sync();
    expect(await token()).toBe(young);
    await world.host.patch(await secret(), { data: { [items[0].key]: aged(490) } });
    await tenant.sync();
    expect(await review(world.virtual, await token())).toBe(true);

    const account = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'default', namespace: pod.metadata.namespace },
    };
    await world.virtual.delete(account);
    const { uid } = (await world.virtual.create(account)).metadata;
    await tenant.sync();
    expect(claimsOf(await token())['kubernetes.io'].serviceaccount.uid).toBe(uid);
    await tenant.expectQuietRestart();
  });

  it('that is refused gets an Event, and one that comes is readable by the user that the Pod runs as', async () => {
    const hook = await startWebhook(world.virtual, {
      resources: ['serviceaccounts/token'],
      rule: () => ({ deny: 'no tokens today' }),
    });
    const tenant = await newWorkloads(world);
    const pod = await tenant.pod('web', {
      ...{ ...spec, securityContext: { runAsUser: 1000 } },
      volumes: [{ name: 't', projected: { ...volumes[0]!.projected, defaultMode: 0o400 } }],
    });
    await tenant.sync(1);
    expect([await tenant.copies('pods'), await tenant.reasons(pod)]).toEqual([
      [],
      [expect.stringMatching(/^Refused: .*no tokens today/)],
    ]);
    await hook.remove();
    await tenant.sync();
    expect((await tenant.copyOf(pod)).spec.volumes[0].projected.sources[0].secret.items[0].mode).toBe(0o444);
  });

  it('is renewed by a running syncer when its time comes', async () => {
    const { tenant } = await running(spec);
    const [secret] = await tenant.copies('secrets');
    const [[key, stored]] = Object.entries<string>(secret.data) as [[string, string]];
    await tenant.run();
    const iat = Date.now() / 1000 - 479;
    const nearlyDue = btoa(
      `h.${Buffer.from(JSON.stringify({ ...claimsOf(stored), iat, exp: iat + 600 })).toString('base64url')}.s`,
    );
    await world.host.patch(secret, { data: { [key]: nearlyDue } });
    await expect.poll(async () => (await world.host.read(secret)).data[key]).not.toBe(nearlyDue);
  });
});
