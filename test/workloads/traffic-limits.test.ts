import { expect, it } from 'vitest';
import { useClusters } from '../support/world.js';
import { newWorkloads, type Workloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const runtimeClass = async (tenant: Workloads, handler: string, rest = {}) =>
  tenant.make({
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name: tenant.name },
    handler,
    ...rest,
  });
const networking = async (tenant: Workloads, kind: string, name: string, spec: object) =>
  tenant.make({ apiVersion: 'networking.k8s.io/v1', kind, metadata: { name }, spec });

it("runs a Pod with the tenant's RuntimeClass, whose scheduling cannot pass the tenant's isolation", async () => {
  const tenant = await newWorkloads(world, ['runtimeclasses']);
  tenant.entry.isolation = { allow: { runtimeHandlers: ['run*'] }, force: { nodeSelector: { pool: 'tenants' } } };
  const overhead = { podFixed: { cpu: '10m' } };
  const scheduling = {
    nodeSelector: { pool: 'system', disk: 'ssd' },
    tolerations: [{ key: 'system', operator: 'Exists' }],
  };
  const source = await runtimeClass(tenant, 'runc', { overhead, scheduling });
  const pod = await tenant.pod('web', { runtimeClassName: tenant.name, dnsPolicy: 'Default' });
  await tenant.sync();
  const copy = await tenant.copyOf(source);
  expect([copy.handler, copy.overhead, copy.scheduling]).toEqual(['runc', overhead, undefined]);
  const { spec } = await tenant.copyOf(pod);
  expect([spec.runtimeClassName, spec.overhead]).toEqual([copy.metadata.name, overhead.podFixed]);
  expect(spec.nodeSelector).toEqual({ pool: 'tenants', disk: 'ssd' });
  expect(spec.tolerations.map(({ key }: any) => key)).not.toContain('system');
  expect(await tenant.reasons(pod)).toEqual([expect.stringContaining('dropped the tolerations of system')]);
  await tenant.expectQuietRestart();

  await world.virtual.delete(source);
  await runtimeClass(tenant, 'runsc');
  const second = await tenant.pod('second', { runtimeClassName: tenant.name });
  await tenant.writes();
  await tenant.sync();
  expect((await tenant.copyOf(source)).handler).toBe('runsc');
  expect((await tenant.copyOf(second)).spec.overhead).toBeUndefined();
  const creates = (await tenant.writes()).host.filter((write) => /^create (runtimeclasses|pods)/.test(write));
  expect(creates.map((write) => write.split(' ')[1])).toEqual(['runtimeclasses', 'pods']);
});

it('refuses a handler that is not allowed, and tells the Pod why', async () => {
  const tenant = await newWorkloads(world, ['runtimeclasses']);
  const source = await runtimeClass(tenant, 'kata');
  const pod = await tenant.pod('web', { runtimeClassName: tenant.name });
  await tenant.sync(1);
  const refusal = [expect.stringMatching(/^Refused: .*"kata".*isolation\.allow\.runtimeHandlers/)];
  expect([await tenant.reasons(source), await tenant.reasons(pod)]).toEqual([refusal, refusal]);
  expect([await tenant.copyOf(source), await tenant.copyOf(pod)]).toEqual([undefined, undefined]);
  await tenant.expectQuietRestart(1);

  tenant.entry.isolation = { allow: { runtimeHandlers: ['kata'] } };
  await tenant.sync();
  expect(await tenant.copyOf(pod)).toBeDefined();
});

it('keeps a copy when its source is edited to another name, and takes names away when the list is tightened', async () => {
  const tenant = await newWorkloads(world, ['ingresses']);
  const rules = (...hosts: string[]) => ({ rules: hosts.map((host) => ({ host })) });
  const hostsOf = async (source: any) => (await tenant.copyOf(source))?.spec.rules.map(({ host }: any) => host);
  const edited = await networking(tenant, 'Ingress', 'edited', rules('x.a.test'));
  const mixed = await networking(tenant, 'Ingress', 'mixed', rules('y.a.test', 'y.b.test'));
  const foreign = await networking(tenant, 'Ingress', 'foreign', rules('z.b.test'));
  const key = 'external-dns.alpha.kubernetes.io/hostname';
  const service = await tenant.service('web', { clusterIP: 'None' }, { annotations: { [key]: 'z.b.test' } });
  await tenant.sync();
  const { uid } = (await tenant.copyOf(mixed)).metadata;

  tenant.entry.isolation = { allow: { hostnames: ['*.a.test'] } };
  await world.virtual.patch(edited, { spec: rules('x.b.test') });
  await tenant.sync(1);
  expect(await Promise.all([edited, mixed, foreign].map(hostsOf))).toEqual([['x.a.test'], ['y.a.test'], undefined]);
  expect((await tenant.copyOf(mixed)).metadata.uid).toBe(uid);
  expect((await tenant.copyOf(service)).metadata.annotations[key]).toBeUndefined();
  for (const source of [edited, mixed, foreign, service])
    expect(await tenant.reasons(source)).toContainEqual(expect.stringMatching(/b\.test" is not allowed/));
  await tenant.expectQuietRestart(1);
});

it('labels a running Pod while a policy selects it, and narrows copies when the limits are tightened', async () => {
  const tenant = await newWorkloads(world, ['networkpolicies']);
  const to = (cidr: string) => [{ to: [{ ipBlock: { cidr } }] }];
  tenant.entry.isolation = { networkPolicy: { egress: to('192.0.2.0/24') } };
  const pod = await tenant.pod('web', {}, { labels: { app: 'web', 'vcsync.io/ingress-policy': 'tenant' } });
  let syncer = await tenant.run();
  const { uid } = (await tenant.awaitCopy(pod)).metadata;
  const labels = async () =>
    Object.keys((await tenant.copyOf(pod)).metadata.labels).filter((key) => /^vcsync\.io\/.*-policy$/.test(key));
  expect(await labels()).toEqual([]);

  const spec = { podSelector: { matchLabels: { app: 'web' } }, policyTypes: ['Egress'], egress: [{}] };
  const policy = await networking(tenant, 'NetworkPolicy', 'out', spec);
  await expect.poll(labels).toEqual(['vcsync.io/egress-policy']);
  expect((await tenant.awaitCopy(policy)).spec.egress).toEqual(to('192.0.2.0/24'));
  await expect
    .poll(async () => tenant.reasons(policy))
    .toEqual([expect.stringMatching(/^MirroredInPart: .*egress\[0\]/)]);
  await syncer.stop();
  await tenant.expectQuietRestart();

  tenant.entry.isolation = { networkPolicy: {} };
  syncer = await tenant.run();
  await expect.poll(async () => (await tenant.copyOf(policy)).spec.egress).toBeUndefined();
  await world.virtual.delete(policy);
  await expect.poll(labels).toEqual([]);
  expect((await tenant.copyOf(pod)).metadata.uid).toBe(uid);
  await syncer.stop();
});

it('takes the copy away from a policy whose annotations could make the host reject its updates', async () => {
  const tenant = await newWorkloads(world, ['networkpolicies']);
  const policy = await networking(tenant, 'NetworkPolicy', 'out', { podSelector: {}, egress: [{}] });
  await tenant.sync();
  expect(await tenant.copyOf(policy)).toBeDefined();

  await world.virtual.patch(policy, { metadata: { annotations: { padding: 'x'.repeat(256 * 1024 - 20) } } });
  tenant.entry.isolation = { networkPolicy: {} };
  await tenant.sync(1);

  expect(await tenant.copyOf(policy)).toBeUndefined();
  expect(await tenant.reasons(policy)).toEqual([expect.stringContaining('so the policy allows nothing')]);
});
