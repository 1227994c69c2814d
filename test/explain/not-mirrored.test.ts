// Under `preset: workloads`, the owner of an Ingress, NetworkPolicy or PodDisruptionBudget learns that it has no copy.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { NETWORK_POLICIES } from '../../src/mirror/resources.js';
import { notMirroredMessage, notMirroredResources } from '../../src/mirror/not-mirrored/kinds.js';
import { NO_WRITES, useClusters } from '../support/world.js';
import { newWorkloads, type Workloads } from '../workloads/fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const POLICY = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', spec: { podSelector: {} } };
const BUDGET = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', spec: { minAvailable: 1 } };
const INGRESS = {
  apiVersion: 'networking.k8s.io/v1',
  kind: 'Ingress',
  spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
};

const make = async (tenant: Workloads, manifest: object, name: string) =>
  tenant.make({ ...manifest, metadata: { name } });

async function recordedKeys({ name }: Workloads) {
  const { data } = await world.host.get('secrets', name, `vcsync.tenant.${name}`);
  return Object.keys(JSON.parse(gunzipSync(Buffer.from(data['record.json.gz'], 'base64')).toString()).verdicts).sort();
}

describe('the kinds that are watched', () => {
  const all = ['ingresses', 'networkpolicies', 'poddisruptionbudgets'];
  it.each([
    ['workloads', {}, all],
    ['workloads', { ingresses: false }, all],
    ['workloads', { netpol: {}, 'Ingress.networking.k8s.io': {} }, ['poddisruptionbudgets']],
    ['none', { pods: {} }, []],
  ])('under the preset %s with %j are %j', (preset, toHost, expected) => {
    expect(notMirroredResources({ name: 'a', preset, toHost } as any).map(({ plural }) => plural)).toEqual(expected);
  });

  it("are not in the chart's own bundle, so a new tenant starts without a warning", () => {
    const bundle = readFileSync('config/chart/templates/_coredns.tpl', 'utf8');
    expect(bundle).toContain('kind: Deployment');
    expect(bundle).not.toMatch(/kind: (Ingress|NetworkPolicy|PodDisruptionBudget)/);
  });

  it.each([
    [{}, /can turn the kind on .* toHost\.networkpolicies, or the chart value tenant\.toHost\.networkpolicies,/],
    [{ netpol: false }, /has turned the kind off .* toHost\.netpol, or the chart value tenant\.toHost\.netpol,/],
  ])('with %j, the message names the key to set', (toHost, expected) => {
    expect(notMirroredMessage({ name: 'a', preset: 'workloads', toHost } as any, NETWORK_POLICIES)).toMatch(expected);
  });
});

describe('an object whose kind is not mirrored', () => {
  it('gets one Event, a line in status and a metric, until it goes or its kind is turned on', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.toHost.ingresses = false;
    expect((await tenant.command('rbac')).stdout).not.toMatch(/ingresses|networkpolicies|poddisruptionbudgets/);
    const ingress = await make(tenant, INGRESS, 'web');
    const budget = await make(tenant, BUDGET, 'web');
    const syncer = await tenant.run();
    const policy = await make(tenant, POLICY, 'deny-all');
    const key = (resource: string, name: string) => `notMirrored.v1:${resource}/${tenant.name}/${name}`;
    const keys = [key('ingresses.networking.k8s.io', 'web'), key('networkpolicies.networking.k8s.io', 'deny-all')];
    await expect.poll(async () => recordedKeys(tenant)).toEqual([...keys, key('poddisruptionbudgets.policy', 'web')]);
    for (const object of [ingress, budget, policy])
      expect(await world.virtual.events(object)).toMatchObject([{ type: 'Warning', reason: 'NotMirrored', count: 1 }]);

    await world.virtual.delete(budget);
    await expect.poll(async () => recordedKeys(tenant)).toEqual(keys);
    const { text } = await syncer.fetch('/metrics');
    expect(text).toContain(`vcsync_not_mirrored_objects{tenant="${tenant.name}",kind="NetworkPolicy"} 1`);
    expect(text).toContain(`vcsync_not_mirrored_objects{tenant="${tenant.name}",kind="PodDisruptionBudget"} 0`);
    expect(text).toContain(`vcsync_blocked_objects{tenant="${tenant.name}"} 0`);
    await syncer.stop('SIGTERM');

    await tenant.writes();
    const notes = ['Ingress', 'NetworkPolicy'].map((kind) => ({ kind, state: 'notMirrored' }));
    expect(await tenant.sync()).toMatchObject({ unchanged: 0, changes: [], notes });
    expect((await tenant.command('plan', '--exit-code')).status).toBe(0);
    const status = await tenant.command('status');
    expect(status.status).toBe(0);
    expect(status.stdout).toContain(`not mirrored NetworkPolicy ${tenant.name}/deny-all: this NetworkPolicy is not`);
    expect(await tenant.writes()).toEqual(NO_WRITES);

    // Both changes happen while no syncer runs.
    await world.virtual.delete(ingress);
    tenant.entry.toHost.networkpolicies = { selector: tenant.selector };
    expect(await tenant.sync()).toMatchObject({ changes: [{ action: 'create', kind: 'NetworkPolicy' }], notes: [] });
    expect(await recordedKeys(tenant)).toEqual([]);
  });

  it('does not hold up a syncer that may not list it, which logs that once', async () => {
    const tenant = await newWorkloads(world);
    const policy = await make(tenant, POLICY, 'deny-all');
    const orphaned = await tenant.service('old');
    const apiGroup = 'rbac.authorization.k8s.io';
    const rbac = { apiVersion: `${apiGroup}/v1`, metadata: { name: tenant.name } };
    const rules = [{ apiGroups: ['', 'discovery.k8s.io', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] }];
    await world.virtual.create({ ...rbac, kind: 'ClusterRole', rules });
    await world.virtual.create({
      ...rbac,
      kind: 'ClusterRoleBinding',
      roleRef: { apiGroup, kind: 'ClusterRole', name: tenant.name },
      subjects: [{ apiGroup, kind: 'User', name: tenant.name }],
    });
    tenant.entry.kubeconfig = await world.virtual.plane.kubeconfigFor(tenant.name);
    await expect.poll(async () => (await tenant.command('status')).status).toBe(0);
    expect((await tenant.sync()).warnings).toEqual([expect.stringMatching(/networkpolicies.*RBAC permissions/)]);

    await world.virtual.delete(orphaned);
    const syncer = await tenant.run();
    await expect.poll(async () => tenant.copyOf(orphaned)).toBeUndefined();
    const complaints = () => syncer.logs().filter(({ level }) => level === 'warn' || level === 'error');
    await expect.poll(complaints).not.toEqual([]);
    for (const path of ['/readyz', '/healthz']) expect((await syncer.fetch(path)).status).toBe(200);
    expect(await syncer.stop('SIGTERM')).toBe(0);
    expect(complaints()).toMatchObject([{ level: 'warn', msg: expect.stringContaining('RBAC permissions') }]);
    expect(await world.virtual.events(policy)).toEqual([]);
  });
});
