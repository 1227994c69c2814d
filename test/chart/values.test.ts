import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { CHART, configIn, named, podSpecsIn, render, renderChart } from './helm.js';

function newFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-chart-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** A chart that has ours as each of these dependencies. */
function parentOf(...dependencies: object[]): string {
  const folder = newFolder();
  cpSync(CHART, join(folder, 'charts/vcsync'), { recursive: true });
  const all = dependencies.map((dependency) => ({ name: 'vcsync', version: '*', ...dependency }));
  writeFileSync(
    join(folder, 'Chart.yaml'),
    JSON.stringify({ apiVersion: 'v2', name: 'parent', version: '1.0.0', dependencies: all }),
  );
  return folder;
}

const imageIn = (objects: any[]) =>
  named(objects, 'Deployment', 'team-a-syncer').spec.template.spec.containers[0].image;

describe('as a subchart', () => {
  it('it takes enabled and global, and renders what it renders alone', async () => {
    const values = { global: { imageRegistry: 'example.com', team: { id: 1 } }, vcsync: { enabled: true } };
    expect(await renderChart(parentOf({ condition: 'vcsync.enabled' }), values)).toEqual(await render({}));
  });

  it.each([[{ condition: 'vcsync.enabled' }], [{}]])(
    'it can be turned off, as the dependency %j',
    async (dependency) => {
      const vcsync = {
        enabled: false,
        quota: { enabled: true },
        limitRange: { enabled: true },
        networkPolicy: { enabled: true },
      };
      expect(await renderChart(parentOf(dependency), { vcsync })).toEqual([]);
    },
  );

  it('it works under an alias', async () => {
    const objects = await renderChart(parentOf({ alias: 'Team_Cluster' }), { Team_Cluster: { image: { tag: 7 } } });
    expect(imageIn(objects)).toBe('vcsync:7');
    expect(named(objects, 'ConfigMap', 'team-a-team-cluster-identity')).toBeDefined();
  });

  it('it can be a dependency twice, under two names', async () => {
    const parent = parentOf({ alias: 'one' }, { alias: 'two' });
    await expect(renderChart(parent, {})).rejects.toThrow('set fullnameOverride for one of them');
    const objects = await renderChart(parent, { one: { fullnameOverride: 'dev' }, two: { fullnameOverride: 'test' } });
    const keys = objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
    expect(new Set(keys).size).toBe(2 * (await render({})).length);
    expect(named(objects, 'Service', 'dev-api').spec.selector['vcsync.io/release']).toBe('dev');
    expect(parse(atob(named(objects, 'Secret', 'test-config').data['config.yaml'])).tenants).toMatchObject([
      { name: 'test', apiService: 'test-api' },
    ]);
  });
});

it.each([
  [{ image: { tag: 20260101 } }, [], 'vcsync:20260101'],
  [{ image: { tag: 1.5 } }, [], 'vcsync:1.5'],
  [{ image: { tag: 0 } }, [], 'vcsync:0'],
  [{ image: { tag: '1.10' } }, [], 'vcsync:1.10'],
  [{}, ['--set=image.tag=20260101120000'], 'vcsync:20260101120000'],
])('the values %j %j name the image %s', async (values, flags, image) => {
  expect(imageIn(await render(values, 'team-a', ...flags))).toBe(image);
});

it('a tenant.name of digits stays text', async () => {
  expect(parse(configIn(await render({ tenant: { name: 20260101 } }))).tenants[0].name).toBe('20260101');
});

const OPENSHIFT = ['--api-versions=security.openshift.io/v1'];
const NO_IDS = [undefined, undefined, undefined];

it.each([
  [{}, [], [1000, 1000, 1000]],
  [{}, OPENSHIFT, NO_IDS],
  [{ omitUserIds: true }, [], NO_IDS],
  [{ omitUserIds: false }, OPENSHIFT, [1000, 1000, 1000]],
  [{ podSecurityContext: null }, [], NO_IDS],
  [{ podSecurityContext: { runAsUser: null, runAsGroup: null, fsGroup: null } }, [], NO_IDS],
  [{ podSecurityContext: { runAsUser: 1000680000, runAsGroup: 0 } }, OPENSHIFT, [1000680000, 0, 1000]],
])('with %j %j, every Pod has the user and groups %j', async (values, flags, ids) => {
  const specs = podSpecsIn(await render(values, 'team-a', ...flags));
  expect(specs).toHaveLength(6);
  for (const { securityContext } of specs) {
    expect([securityContext.runAsUser, securityContext.runAsGroup, securityContext.fsGroup]).toEqual(ids);
    expect(securityContext.runAsNonRoot).toBe(true);
  }
});

it('the values of the first chart are enough, since helm upgrade --reuse-values adds no new default', async () => {
  const chart = newFolder();
  cpSync(CHART, chart, { recursive: true });
  const { enabled, fullnameOverride, omitUserIds, configCheck, ...values } = parse(
    readFileSync(join(CHART, 'values.yaml'), 'utf8'),
  );
  delete values.rbac.namespaceAdmin;
  writeFileSync(join(chart, 'values.yaml'), JSON.stringify(values));
  expect(await renderChart(chart, {})).toEqual(await render({}));
});
