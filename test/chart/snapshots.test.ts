import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { connect } from '../../src/kube/client/connect.js';
import { isAllowed } from '../../src/kube/client/access-review.js';
import { bindJobRole } from '../../src/release/job-access.js';
import { Release } from '../../src/release/release.js';
import { withScheduleAccess } from '../../src/release/snapshot/schedule-access.js';
import { NamespaceMapper } from '../../src/mirror/host-namespaces/mappers.js';
import { ROLE_BINDINGS } from '../../src/mirror/host-namespaces/setup-objects.js';
import { uniqueName, useClusters } from '../support/world.js';
import { CHART, configIn, helmWith, named, render, rightsOf } from './helm.js';

const world = useClusters({ host: {} });

const snapshots = { schedule: '0 3 * * *', repository: 'backups' };
const cronJobIn = (objects: any[]) => named(objects, 'CronJob', 'team-a-snapshot');
const argsIn = (objects: any[]) => cronJobIn(objects).spec.jobTemplate.spec.template.spec.containers[0].args;

async function install(values: object, name = uniqueName('release')) {
  await world.host.createNamespace(name, { 'pod-security.kubernetes.io/warn': 'restricted' });
  const flags = [name, CHART, '-n', name, '--no-hooks', '--kubeconfig', world.host.plane.kubeconfig];
  const { status, output } = await helmWith(values, 'install', ...flags);
  expect(status, output).toBe(0);
  expect(output).not.toContain('PodSecurity');
  return { name, upgrade: async () => helmWith(values, 'upgrade', ...flags) };
}

describe('a schedule', () => {
  it('adds only its own objects and the allowed age', async () => {
    const [without, scheduled] = [await render({ snapshots: null }), await render({ snapshots })];
    expect(await render({})).toEqual(without);
    const others = (objects: any[]) =>
      objects.filter(({ metadata }) => !/-(snapshot|config|check)$/.test(metadata.name));
    expect(others(scheduled)).toEqual(others(without));
    expect(parse(configIn(scheduled)).tenants[0].snapshots).toEqual({ maxAge: '26h' });
    expect(cronJobIn(scheduled).spec).toMatchObject({ concurrencyPolicy: 'Forbid', suspend: false });
    expect(argsIn(scheduled).join(' ')).toBe(
      'snapshot create team-a --namespace=tenants --repository=backups --keep=7 --timeout=1h --skip-if-asleep',
    );
    expect(
      rightsOf(scheduled, 'team-a-snapshot').filter((right) => /^cluster| (pods|deployments) patch/.test(right)),
    ).toEqual([]);
  });

  it('passes on its values, and is suspended during a sleep', async () => {
    const values = {
      ...snapshots,
      repository: 2026,
      timeZone: 'Europe/Berlin',
      keep: 30,
      quiesce: true,
      timeout: '1h30m',
    };
    const objects = await render({ snapshots: values, sleep: true });
    expect(cronJobIn(objects).spec).toMatchObject({
      timeZone: 'Europe/Berlin',
      suspend: true,
      jobTemplate: { spec: { activeDeadlineSeconds: 3 * (5400 + 600) } },
    });
    expect(argsIn(objects)).toEqual(expect.arrayContaining(['--repository=2026', '--keep=30', '--quiesce']));
  });

  it('does not repeat a snapshot that is complete', async () => {
    expect(cronJobIn(await render({ snapshots })).spec.jobTemplate.spec.podFailurePolicy.rules).toEqual([
      { action: 'FailJob', onExitCodes: { containerName: 'snapshot', operator: 'In', values: [4] } },
    ]);
  });

  it('needs no further grant from a cluster administrator', async () => {
    const values = { snapshots: { ...snapshots, quiesce: true } };
    const asAdmin = await render({ ...values, rbac: { namespaceAdmin: true } });
    expect(rightsOf(asAdmin, 'team-a-snapshot')).toEqual(rightsOf(await render(values), 'team-a-snapshot'));
  });

  it.each([
    [{ snapshots: { schedule: '@daily' } }, 'snapshots.schedule needs snapshots.repository'],
    [{ snapshots: { ...snapshots, schedule: 'TZ=UTC 0 3 * * *' } }, 'is no cron schedule'],
    [{ snapshots: { ...snapshots, keep: 0 } }, 'snapshots.keep must be at least 1'],
    [{ snapshots: { ...snapshots, timeout: '0s' } }, 'snapshots.timeout must be at least 1m'],
    [{ snapshots: { ...snapshots, maxAge: '2d' } }, 'maxAge'],
    [{ snapshots, tenant: { snapshots: { maxAge: '1h' } } }, 'tenant.snapshots is set by the chart'],
    [
      { snapshots, controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'existing' } },
      "snapshots.schedule needs the chart's control plane",
    ],
  ])('is refused with %j', async (values, words) => {
    await expect(render(values)).rejects.toThrow(words);
  });

  it("has permissions in the tenant's host namespaces during a run, and can get them nowhere else", async () => {
    const { host } = world;
    const pattern = `${uniqueName('p')}-*`;
    const { name } = await install({ snapshots, tenant: { hostNamespaces: { pattern } } });
    const tenant = { name, hostNamespace: name, hostNamespaces: { pattern } };
    const mapper = new NamespaceMapper({ ...tenant, pattern });
    const source = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', uid: 'shop' } };
    const own = await host.create({
      ...source,
      metadata: { ...mapper.copyOf(source.metadata), ...mapper.marks(source) },
    });
    const kubeconfig = await host.plane.kubeconfigFor(`system:serviceaccount:${name}:${name}-snapshot`);
    const cluster = await connect({ label: 'the host', kubeconfig, env: {} });
    const release = new Release(cluster, name, name);
    const mayRunJobs = async () =>
      isAllowed(cluster, { verb: 'create', group: 'batch', resource: 'jobs', namespace: own.metadata.name });

    await expect.poll(async () => withScheduleAccess(release, tenant, mayRunJobs)).toBe(true);
    await expect.poll(mayRunJobs).toBe(false);

    await bindJobRole(cluster, tenant, release, 'snapshot', cluster.closed);
    const [{ apiVersion, kind, roleRef, subjects }] = await host.list('rolebindings', own.metadata.name);
    const elsewhere = {
      apiVersion,
      kind,
      roleRef,
      subjects,
      metadata: { namespace: 'default', name: 'vcsync-snapshot' },
    };
    await expect
      .poll(async () => cluster.create(ROLE_BINDINGS, elsewhere, { dryRun: true }).catch(String))
      .toContain('may write only to namespaces that match');
    cluster.close();
  });
});

it('installs with the longest name, and refuses an upgrade while a restore is unfinished', async () => {
  const values = { snapshots: { ...snapshots, timeZone: 'Etc/UTC' }, networkPolicy: { enabled: true } };
  const { name, upgrade } = await install(values, uniqueName('release').padEnd(38, 'x'));
  expect((await world.host.get('networkpolicies', name, `${name}-snapshot`)).spec).toEqual({
    podSelector: expect.objectContaining({ matchLabels: { 'vcsync.io/release': name } }),
    policyTypes: ['Ingress'],
  });
  const metadata = { namespace: name, name: `${name}-restore`, labels: { 'vcsync.io/release': name } };
  const restore = await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  expect((await upgrade()).output).toContain(`a restore of ${name} is unfinished`);
  await world.host.patch(restore, { metadata: { labels: null } });
  expect((await upgrade()).status).toBe(0);
});
