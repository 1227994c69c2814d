import { expect, it, onTestFinished } from 'vitest';
import { IDLE, newNamespace, pod, podSpec, statefulSet, useOwnTenant } from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';

const tenant = useOwnTenant('scheduling', { tenant: { scheduling: 'tenant' } });
const LICENSE = 'example.test/license';

it("the tenant's labels, taints, extended resources and priorities steer its Pods, and the host's node is unchanged", async () => {
  const kubectl = await newNamespace(tenant);
  const [node] = (await kubectl.list('nodes')).map(({ metadata }) => metadata.name);
  const onHost = async () => {
    const { metadata, spec, status } = await tenant.host.get('node', node);
    return {
      labels: metadata.labels,
      taints: spec.taints?.filter(({ key }: any) => key === 'drained') ?? [],
      capacity: status.capacity,
    };
  };
  const before = await onHost();
  const reasonOf = async (name: string) => (await kubectl.get('pod', name)).status.conditions?.[0].reason;
  const licensed = { ...IDLE, resources: { limits: { [LICENSE]: 1 } } };
  const mark = kubectl.namespace;

  await kubectl.create(pod('low', podSpec(licensed, { nodeSelector: { rack: mark } })), statefulSet('db'));
  await expect.poll(async () => reasonOf('low')).toBe('Unschedulable');
  await kubectl.run('label', 'node', node, `rack=${mark}`, '--overwrite');
  const status = { capacity: { [LICENSE]: '1' }, allocatable: { [LICENSE]: '1' } };
  await kubectl.run('patch', 'node', node, '--subresource=status', '-p', JSON.stringify({ status }));
  await Promise.all([kubectl.ready('low'), kubectl.rolledOut('statefulset/db')]);
  await kubectl.run('delete', 'statefulset', 'db');

  const tolerations = [{ key: 'drained', operator: 'Exists' }];
  await kubectl.run('create', 'priorityclass', mark, '--value=1000');
  await kubectl.create(
    pod('high', podSpec(licensed, { priorityClassName: mark, tolerations })),
    pod('plain', podSpec(IDLE)),
  );
  await kubectl.ready('high', 'plain');
  const names = async () => (await kubectl.list('pods')).map(({ metadata }) => metadata.name);
  await expect.poll(names).toEqual(['high', 'plain']);

  await kubectl.run('taint', 'node', node, 'drained=yes:NoExecute');
  onTestFinished(async () => {
    await kubectl.run('taint', 'node', node, 'drained-');
  });
  await expect.poll(names).toEqual(['high']);
  await expect.poll(async () => tenant.copies('pods')).toHaveLength(1);
  expect(await kubectl.run('events', '--types=Warning')).not.toMatch(/MirroredInPart|Refused/);

  await expectInvisibleRestart(tenant);
  expect(await kubectl.get('node', node)).toMatchObject({ metadata: { labels: { rack: mark } }, status });
  expect(await onHost()).toEqual(before);
});

it("a tenant that overstates its node's capacity cannot overfill the host's node", async () => {
  const kubectl = await newNamespace(tenant);
  const [nodeName] = (await kubectl.list('nodes')).map(({ metadata }) => metadata.name);
  await kubectl.create(pod('huge', podSpec({ ...IDLE, resources: { requests: { cpu: 9000 } } }, { nodeName })));

  const conditions = async () => (await kubectl.get('pod', 'huge')).status.conditions;
  await expect
    .poll(conditions)
    .toMatchObject([{ reason: 'Unschedulable', message: expect.stringContaining('Insufficient cpu') }]);
});
