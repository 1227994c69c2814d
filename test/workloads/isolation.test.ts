import { isDeepStrictEqual } from 'node:util';
import { describe, expect, it } from 'vitest';
import { isolationSchema } from '../../src/config/isolation-schema.js';
import { selectorText } from '../../src/kinds/label-selector.js';
import { POD_SPEC, unknownOrRefusedFields } from '../../src/mirror/kinds/pods/fields.js';
import { isolationRefusals } from '../../src/mirror/kinds/pods/security.js';
import { startWebhook } from '../support/webhook.js';
import { useClusters } from '../support/world.js';
import { hasHostNamespaces, newWorkloads, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const container = (rest: object) => ({ containers: [{ name: 'app', image: 'app:1', ...rest }] });
const volume = (rest: object) => ({ volumes: [{ name: 'v', ...rest }] });

describe("the server's Pod schema", () => {
  it('has no field that is not copied, translated or refused, and nothing copied holds a reference', async () => {
    const { schemas } = ((await world.host.cluster.request({ method: 'GET', path: '/openapi/v3/api/v1' })) as any)
      .components;
    const typeOf = (property: any): string | undefined =>
      property.items ? typeOf(property.items) : (property.$ref ?? property.allOf?.[0].$ref)?.split('/').at(-1);
    const fieldsOf = (type: string | undefined) => Object.entries<any>(schemas[type ?? '']?.properties ?? {});
    const holdsReference = (type: string | undefined): boolean =>
      /Reference$|LabelSelector$|ObjectFieldSelector$|KeySelector$(?<!FileKeySelector)/.test(type ?? '') ||
      fieldsOf(type).some(([, property]) => holdsReference(typeOf(property)));
    const faults = (type: string | undefined, table: any, path: string): string[] =>
      fieldsOf(type).flatMap(([field, property]) => {
        const fate = table[field];
        if (typeof fate === 'object') return faults(typeOf(property), fate, `${path}.${field}`);
        return fate === undefined || (fate === 'copied' && holdsReference(typeOf(property)))
          ? [`${path}.${field}`]
          : [];
      });
    const { hostname, ...lacking } = POD_SPEC;
    expect(faults('io.k8s.api.core.v1.PodSpec', { ...lacking, imagePullSecrets: 'copied' }, 'spec')).toEqual([
      'spec.hostname',
      'spec.imagePullSecrets',
    ]);
    expect(faults('io.k8s.api.core.v1.PodSpec', POD_SPEC, 'spec')).toEqual([]);
  });

  it('may grow, and a field that we do not know is then refused', () => {
    expect(unknownOrRefusedFields(container({ secretFromTheFuture: 'x' }))).toMatchObject([
      { field: 'spec.containers[*].secretFromTheFuture' },
    ]);
  });
});

describe('a Pod', () => {
  it('is refused with the reason for whatever reaches outside, holds up no other, and runs once the operator allows it', async () => {
    const tenant = await newWorkloads(world);
    const cases = {
      'spec.containers[*].securityContext.privileged': container({ securityContext: { privileged: true } }),
      'spec.containers[*].securityContext.capabilities.add[*]': container({
        securityContext: { capabilities: { add: ['SYS_ADMIN'] } },
      }),
      'spec.containers[*].ports[*].hostPort': container({ ports: [{ containerPort: 80, hostPort: 80 }] }),
      'spec.containers[*].livenessProbe.tcpSocket.host': container({
        livenessProbe: { tcpSocket: { host: '192.0.2.1', port: 80 } },
      }),
      'spec.securityContext.seccompProfile.type': { securityContext: { seccompProfile: { type: 'Unconfined' } } },
      'spec.securityContext.sysctls[*].name': { securityContext: { sysctls: [{ name: 'kernel.msgmax', value: '1' }] } },
      'spec.volumes[*].hostPath': volume({ hostPath: { path: '/' } }),
      'spec.volumes[*].nfs': volume({ nfs: { server: 'nfs.example', path: '/' } }),
      'spec.hostNetwork': { hostNetwork: true },
      'spec.hostPID': { hostPID: true },
      'spec.nodeName': { nodeName: 'control-plane' },
    };
    const refused = await Promise.all(Object.values(cases).map(async (spec, index) => tenant.pod(`p${index}`, spec)));
    const plain = await tenant.pod('plain');
    await tenant.sync(1);
    expect(await Promise.all(refused.map(tenant.reasons))).toEqual(
      Object.keys(cases).map((field) => [expect.stringContaining(`Refused: ${field}: `)]),
    );
    expect([await tenant.copies('pods'), (await tenant.copies('secrets')).length]).toEqual([
      [await tenant.copyOf(plain)],
      1,
    ]);
    await tenant.expectQuietRestart(1);
    const status = await tenant.command('status');
    expect([status.status, status.stdout]).toEqual([
      3,
      expect.stringMatching(/Pod +toHost +1 +0 +0 +11\n[^]*refused Pod .*p0: spec.containers/),
    ]);

    tenant.entry.isolation = { allow: { privileged: true, nodeName: true, volumeTypes: ['nfs'] } };
    await tenant.sync();
    expect(await tenant.copies('pods')).toHaveLength(12);
  });

  it('may do all that the baseline Pod Security Standard of Kubernetes 1.37 allows', async () => {
    const tenant = await newWorkloads(world);
    const sysctls = ['tcp_slow_start_after_idle', 'tcp_notsent_lowat'].map((name) => ({
      name: `net.ipv4.${name}`,
      value: '1',
    }));
    const unmasked = { securityContext: { procMount: 'Unmasked' } };
    await tenant.pod('sysctls', { securityContext: { sysctls } });
    await tenant.pod('profile', {}, { annotations: { 'container.apparmor.security.beta.kubernetes.io/app': '' } });
    const nested = await tenant.pod('nested', { hostUsers: false, ...container(unmasked) });
    await tenant.sync();
    expect(await tenant.copies('pods')).toHaveLength(3);
    const ephemeralContainers = [{ name: 'debug', image: 'debug:1', ...unmasked }];
    await world.virtual.patch(nested, { spec: { ephemeralContainers } }, 'kubectl-debug', 'ephemeralcontainers');
    await tenant.sync();
    expect((await tenant.copyOf(nested)).spec.ephemeralContainers).toMatchObject(ephemeralContainers);
    // A current API server rejects this Pod itself.
    const withoutUserNamespace = { ...nested, spec: container(unmasked) };
    expect(
      isolationRefusals(withoutUserNamespace, { isolation: isolationSchema.parse({}), scheduling: 'host' }),
    ).toMatchObject([{ field: 'spec.containers[*].securityContext.procMount' }]);
  });

  it('loses its own tolerations and a system priority with a warning, and gets what the operator forces', async () => {
    const tenant = await newWorkloads(world);
    await world.host.create({
      apiVersion: 'node.k8s.io/v1',
      kind: 'RuntimeClass',
      metadata: { name: 'gvisor' },
      handler: 'runsc',
    });
    const forced = { key: 'tenants', operator: 'Exists' };
    tenant.entry.isolation = {
      allow: { tolerations: ['gpu'] },
      force: { nodeSelector: { pool: 'tenants' }, tolerations: [forced], runtimeClassName: 'gvisor' },
    };
    const tolerations = [
      { operator: 'Exists' },
      { key: 'node-role.kubernetes.io/control-plane', operator: 'Exists' },
      { key: 'gpu', operator: 'Exists' },
    ];
    const pod = await tenant.pod('web', {
      tolerations,
      priorityClassName: 'system-cluster-critical',
      nodeSelector: { pool: 'system', disk: 'ssd' },
    });
    await tenant.sync();

    const { spec } = await tenant.copyOf(pod);
    expect(spec.tolerations.map(({ key }: any) => key)).toEqual([
      'tenants',
      'gpu',
      'node.kubernetes.io/not-ready',
      'node.kubernetes.io/unreachable',
    ]);
    expect([spec.priorityClassName, spec.priority, spec.runtimeClassName, spec.nodeSelector]).toEqual([
      undefined,
      0,
      'gvisor',
      { pool: 'tenants', disk: 'ssd' },
    ]);
    expect((await tenant.reasons(pod)).join('\n')).toMatch(
      /(?=[^]*dropped the tolerations)(?=[^]*dropped "system-cluster-critical")/,
    );
    await tenant.expectQuietRestart();
  });
});

describe("a host that changes a Pod's security settings", () => {
  const [POD, APP] = ['/spec/securityContext', '/spec/containers/0/securityContext'];
  const remove = (path: string) => ({ op: 'remove', path });
  const set = (path: string, value: unknown) => ({ op: 'add', path, value });
  const inPod = (securityContext: object) => ({ securityContext });
  const inApp = (securityContext: object) => container({ securityContext });
  const runtimeDefault = { type: 'RuntimeDefault' };
  const mount = (rest: object) => ({
    ...volume({ emptyDir: {} }),
    ...container({ volumeMounts: [{ name: 'v', mountPath: '/v', readOnly: true, ...rest }] }),
  });
  type Case = [spec: object, patch: object[]];

  /** Makes a Pod for each case, which a webhook on the host patches. */
  async function admitted(tenant: Workloads, cases: Case[]) {
    await startWebhook(world.host, {
      resources: ['pods'],
      operations: ['CREATE'],
      rule: ({ namespace, object }) =>
        namespace === tenant.copyNamespace ? { patch: cases[Number(object.metadata.labels.index)]![1] } : undefined,
    });
    const pods = await Promise.all(
      cases.map(async ([spec], index) =>
        tenant.pod(`p${index}`, { dnsPolicy: 'Default', ...spec }, { labels: { index: `${index}` } }),
      ),
    );
    await tenant.sync();
    return pods;
  }

  async function runtimeClass(name: string) {
    await world.host.create({ apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', metadata: { name }, handler: 'a' });
  }

  it('is reported for each field that it drops or weakens', async () => {
    const tenant = await newWorkloads(world);
    const app = 'spec.containers[*].securityContext';
    const cases: Record<string, Case> = {
      'spec.hostUsers': [{ hostUsers: false }, [remove('/spec/hostUsers')]],
      'spec.hostPID': [{}, [set('/spec/hostPID', true)]],
      'spec.automountServiceAccountToken': [{}, [set('/spec/automountServiceAccountToken', true)]],
      'spec.securityContext.runAsNonRoot': [inPod({ runAsNonRoot: true }), [set(APP, { runAsNonRoot: false })]],
      'spec.securityContext.runAsUser': [inPod({ runAsUser: 7 }), [set(`${POD}/runAsUser`, 0)]],
      'spec.securityContext.seccompProfile': [inPod({ seccompProfile: runtimeDefault }), [remove(POD)]],
      'spec.securityContext.seLinuxOptions': [inPod({ seLinuxOptions: { level: 's0:c1' } }), [remove(POD)]],
      'spec.securityContext.supplementalGroupsPolicy': [inPod({ supplementalGroupsPolicy: 'Strict' }), [remove(POD)]],
      [`${app}.appArmorProfile`]: [
        inApp({ appArmorProfile: { type: 'Localhost', localhostProfile: 'strict' } }),
        [set(`${APP}/appArmorProfile`, runtimeDefault)],
      ],
      [`${app}.capabilities`]: [inApp({ capabilities: { drop: ['ALL'] } }), [set(`${APP}/capabilities/add`, ['KILL'])]],
      [`${app}.allowPrivilegeEscalation`]: [inApp({ allowPrivilegeEscalation: false }), [remove(APP)]],
      [`${app}.privileged`]: [{}, [set(APP, { privileged: true })]],
      'spec.initContainers[*].securityContext.readOnlyRootFilesystem': [
        { initContainers: [{ name: 'init', image: 'init:1', securityContext: { readOnlyRootFilesystem: true } }] },
        [remove('/spec/initContainers/0/securityContext')],
      ],
      'spec.containers[*].resources.limits': [
        container({ resources: { limits: { memory: '1Gi' } } }),
        [remove('/spec/containers/0/resources/limits')],
      ],
      'spec.containers[*].volumeMounts[*].readOnly': [
        mount({}),
        [remove('/spec/containers/0/volumeMounts/0/readOnly')],
      ],
      'spec.containers[*].volumeMounts[*].recursiveReadOnly': [
        mount({ recursiveReadOnly: 'Enabled' }),
        [remove('/spec/containers/0/volumeMounts/0/recursiveReadOnly')],
      ],
      'spec.volumes[*].persistentVolumeClaim.readOnly': [
        volume({ persistentVolumeClaim: { claimName: 'data', readOnly: true } }),
        [remove('/spec/volumes/0/persistentVolumeClaim/readOnly')],
      ],
    };
    const pods = await admitted(tenant, Object.values(cases));
    expect(await Promise.all(pods.map(tenant.reasons))).toEqual(
      Object.keys(cases).map((field) => [expect.stringContaining(`MirroredInPart: ${field}: the host dropped`)]),
    );
    const { stdout } = await tenant.command('status');
    for (const field of Object.keys(cases)) expect(stdout).toContain(field);
    await tenant.expectQuietRestart();
  });

  it('is not reported for a default, a stricter value or a container of its own', async () => {
    const tenant = await newWorkloads(world);
    const strict = { runAsNonRoot: true, runAsUser: 7, seccompProfile: runtimeDefault };
    const sidecar = { name: 'mesh', image: 'mesh:1', securityContext: { runAsUser: 0, runAsNonRoot: false } };
    const pods = await admitted(tenant, [
      [{}, [set('/spec/hostUsers', false), set(POD, strict)]],
      [{}, [set(APP, { capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] } })]],
      [{ shareProcessNamespace: true }, [remove('/spec/shareProcessNamespace')]],
      [inPod(strict), [remove(POD), set(APP, strict)]],
      [inPod(strict), [set(`${POD}/runAsUser`, 1000660000), set('/spec/containers/0', sidecar)]],
      [inApp({ capabilities: { drop: ['NET_RAW'] } }), [set(`${APP}/capabilities/drop`, ['ALL'])]],
      [inApp({ readOnlyRootFilesystem: false, runAsUser: 0 }), [remove(APP)]],
    ]);
    expect((await Promise.all(pods.map(tenant.reasons))).flat()).toEqual([]);
    // Settings that are newer than a Pod were never sent for it.
    tenant.entry.isolation = { force: { runtimeClassName: 'later' } };
    tenant.entry.toHost.pods.patches = [{ path: 'spec.hostUsers', set: false }];
    await tenant.expectQuietRestart();
  });

  it('is reported for a RuntimeClass that the operator forces', async () => {
    const tenant = await newWorkloads(world);
    await runtimeClass(tenant.name);
    tenant.entry.isolation = { force: { runtimeClassName: tenant.name } };
    const [pod] = await admitted(tenant, [[{}, [remove('/spec/runtimeClassName')]]]);
    expect(await tenant.reasons(pod)).toEqual([expect.stringContaining('spec.runtimeClassName: the host dropped')]);
    await tenant.expectQuietRestart();
  });
});

describe('a selector', () => {
  it('matches the same Pods on the host, with two namespaces and two tenants that use the same labels', async () => {
    const tenant = await newWorkloads(world, ['networkpolicies', 'pdb']);
    const neighbour = await newWorkloads(world);
    if (!hasHostNamespaces()) neighbour.entry.hostNamespace = tenant.name;
    const second = await world.virtual.createNamespace(`${tenant.name}-2`, { team: 'blue', case: tenant.name });
    const accountIn = (namespace: string) => ({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'default', namespace },
    });
    await world.virtual.create(accountIn(second.metadata.name));
    if (hasHostNamespaces()) {
      await tenant.sync();
      await world.host.create(accountIn(`${tenant.name}-${second.metadata.name}`));
    }
    const app = { matchLabels: { app: 'web' } };
    const blue = { matchLabels: { team: 'blue' } };
    const terms = [
      {},
      { namespaceSelector: {} },
      { namespaces: [second.metadata.name] },
      { namespaces: [tenant.name], namespaceSelector: blue },
      { matchLabelKeys: ['role'] },
    ];
    const affinity = {
      podAntiAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: terms.map((term) => ({
          topologyKey: 'zone',
          labelSelector: app,
          ...term,
        })),
      },
    };
    const spread = [{ maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'DoNotSchedule', labelSelector: {} }];
    const labels = { app: 'web' };
    const here = await tenant.pod(
      'here',
      { affinity, topologySpreadConstraints: spread },
      { labels: { ...labels, role: 'a' } },
    );
    await tenant.pod('other', {}, { labels: { app: 'db', 'vcsync.io/namespace': second.metadata.name } });
    await tenant.pod('there', {}, { labels, namespace: second.metadata.name });
    await neighbour.pod('theirs', {}, { labels: { ...labels, 'vcsync.io/tenant': tenant.name } });
    const service = await tenant.service('web', { selector: labels });
    const budget = await tenant.make({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'all' },
      spec: { selector: {}, maxUnavailable: 1 },
    });
    const from = [
      { podSelector: {} },
      { namespaceSelector: {} },
      { namespaceSelector: blue, podSelector: app },
      { ipBlock: { cidr: '192.0.2.0/24' } },
    ];
    const policy = await tenant.make({
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: 'in' },
      spec: { podSelector: {}, ingress: [{ from }] },
    });
    await Promise.all([tenant.sync(), neighbour.sync()]);

    /** Without a namespace selector, a selector applies in the namespace of its own object. */
    const matched = async (selector: any, namespaceSelector?: any) => {
      const namespaces = namespaceSelector
        ? (await world.host.list('namespaces', undefined, selectorText(namespaceSelector))).map(
            ({ metadata }) => metadata.name,
          )
        : [tenant.copyNamespace];
      return (await world.host.list('pods', undefined, selectorText(selector)))
        .filter(({ metadata }) => namespaces.includes(metadata.namespace))
        .map(({ metadata }) => metadata.annotations['vcsync.io/name'])
        .sort()
        .join(' ');
    };
    const [pod, peers] = [(await tenant.copyOf(here)).spec, (await tenant.copyOf(policy)).spec];
    const selectors = {
      service: { matchLabels: (await tenant.copyOf(service)).spec.selector },
      budget: (await tenant.copyOf(budget)).spec.selector,
      policy: peers.podSelector,
      spread: pod.topologySpreadConstraints[0].labelSelector,
    };
    expect(await Promise.all(Object.values(selectors).map(async (selector) => matched(selector)))).toEqual([
      'here',
      'here other',
      'here other',
      'here other',
    ]);
    const hostTerms = pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
    expect(
      await Promise.all(hostTerms.map(async (term: any) => matched(term.labelSelector, term.namespaceSelector))),
    ).toEqual(['here', 'here there', 'there', 'here there', 'here']);
    const ownNamespaces = { matchLabels: { 'vcsync.io/host-namespace': tenant.name, 'vcsync.io/tenant': tenant.name } };
    const withoutOwn = (_: string, value: unknown) =>
      hasHostNamespaces() && isDeepStrictEqual(value, ownNamespaces) ? undefined : value;
    expect(JSON.stringify([hostTerms, peers], withoutOwn)).not.toMatch(/"namespace(s|Selector)"/);
    const podPeers = peers.ingress[0].from.slice(0, 3);
    const matchedByPeer = async (peer: any) => matched(peer.podSelector, peer.namespaceSelector);
    expect([await Promise.all(podPeers.map(matchedByPeer)), peers.ingress[0].from[3]]).toEqual([
      ['here other', 'here other there', 'there'],
      from[3],
    ]);

    await tenant.run();
    await world.virtual.patch(second, { metadata: { labels: { team: null } } });
    await expect.poll(async () => matchedByPeer(podPeers[2])).toBe('');
  });
});

describe('other kinds', () => {
  it('an Ingress has its backends, Secrets and naming annotations translated, and gets its status', async () => {
    const tenant = await newWorkloads(world, ['ingresses']);
    const replicateTo = 'replicator.v1.mittwald.de/replicate-to';
    const service = await tenant.service('web');
    const secret = await tenant.secret('tls', { metadata: { annotations: { [replicateTo]: 'kube-system' } } });
    const ingress = async (name: string, annotations: object, rest: object = {}) =>
      tenant.make({
        apiVersion: 'networking.k8s.io/v1',
        kind: 'Ingress',
        metadata: { name, annotations },
        spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } }, ...rest },
      });
    const good = await ingress(
      'good',
      { 'nginx.ingress.kubernetes.io/auth-tls-secret': `${tenant.name}/tls`, 'haproxy.org/server-crt': 'tls' },
      { tls: [{ secretName: 'tls' }] },
    );
    const refused = [
      await ingress('snippet', { 'nginx.ingress.kubernetes.io/server-snippet': 'x' }),
      await ingress('class', {}, { ingressClassName: 'internal' }),
    ];
    await tenant.sync(1);

    const [copy, secretName] = [await tenant.copyOf(good), (await tenant.copyOf(secret)).metadata.name];
    expect(copy.spec).toMatchObject({
      defaultBackend: { service: { name: (await tenant.copyOf(service)).metadata.name } },
      tls: [{ secretName }],
    });
    expect(copy.metadata.annotations['nginx.ingress.kubernetes.io/auth-tls-secret']).toBe(
      `${tenant.copyNamespace}/${secretName}`,
    );
    expect(copy.metadata.annotations['haproxy.org/server-crt']).toBe(secretName);
    expect(Object.keys((await tenant.copyOf(secret)).metadata.annotations)).not.toContain(replicateTo);
    expect(await Promise.all(refused.map(tenant.copyOf))).toEqual([undefined, undefined]);
    const { status } = await world.host.setStatus(copy, { loadBalancer: { ingress: [{ hostname: 'lb.example' }] } });
    await tenant.sync(1);
    expect((await world.virtual.read(good)).status).toEqual(status);
  });

  it("a Pod uses the tenant's mirrored account and priority class, which is never the host's default", async () => {
    const tenant = await newWorkloads(world, ['serviceaccounts', 'priorityclasses']);
    const account = await tenant.make({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'app', annotations: { 'kubernetes.io/enforce-mountable-secrets': 'true' } },
    });
    const priority = await tenant.make({
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: tenant.name },
      value: 7,
      globalDefault: true,
    });
    const pod = await tenant.pod('web', { serviceAccountName: 'app', priorityClassName: tenant.name });
    await tenant.run();

    const { spec } = await tenant.awaitCopy(pod);
    const [accountCopy, priorityCopy] = [await tenant.copyOf(account), await tenant.copyOf(priority)];
    expect([spec.serviceAccountName, spec.priorityClassName, spec.priority]).toEqual([
      accountCopy.metadata.name,
      priorityCopy.metadata.name,
      7,
    ]);
    expect([accountCopy.automountServiceAccountToken, priorityCopy.globalDefault]).toEqual([false, undefined]);
    await world.virtual.delete(priority);
  });
});
