// What a chart sees in `.Capabilities`.
import { describe, expect, it, onTestFinished } from 'vitest';
import { ManualClock } from '../queue/manual-clock.js';
import { NO_WRITES, uniqueName, useClusters } from '../support/world.js';
import { actionsOf, folderOf, widgetCrd } from './fixtures.js';
import { newKept, settings } from './kept.js';
import { helm, pathWithRenderers } from './programs.js';
import { CHART_YAML, newRepository } from './source-fixtures.js';

const brokenApiService = (group: string, namespace: string) => ({
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  metadata: { name: `v1.${group}` },
  spec: {
    group,
    version: 'v1',
    groupPriorityMinimum: 1,
    versionPriority: 1,
    service: { namespace, name: 'absent' },
  },
});

const world = useClusters({ host: {}, virtual: {} });

const serverVersion = async () =>
  ((await world.virtual.cluster.request({ method: 'GET', path: '/version' })) as any).gitVersion;

/** The chart has the ConfigMap `widgets` only while it sees a CRD of its own group. */
async function newChart(options: object = {}) {
  const group = `${uniqueName('g')}.example.test`;
  const repository = newRepository({
    'Chart.yaml': CHART_YAML,
    'templates/version.yaml': [settings('{{ .Capabilities.KubeVersion.Version }}', 'version')],
    'templates/widgets.yaml': `{{ if .Capabilities.APIVersions.Has "${group}/v1/Widget" }}${JSON.stringify(settings('1', 'widgets'))}{{ end }}`,
  });
  const kept = await newKept(world, [], { source: { git: { url: repository.url }, helm: {} }, ...options });
  kept.env.PATH = await pathWithRenderers();
  const isListed = async () => {
    const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
    return (await world.virtual.cluster.requestText({ method: 'GET', path: '/apis', accept })).includes(group);
  };
  const setServed = async (object: any, isServed: boolean) => {
    await (isServed ? world.virtual.create(object) : world.virtual.delete(object));
    await expect.poll(isListed).toBe(isServed);
  };
  return {
    kept,
    repository,
    group,
    isListed,
    setServed,
    setCrd: async (is: boolean) => setServed(widgetCrd(group), is),
  };
}

describe("a chart's capabilities", () => {
  it('have every API version and kind that helm install finds, and the settings of the bundle', async () => {
    const { kept, repository, setCrd } = await newChart();
    await setCrd(true);
    const listing = [settings('{{ join ` ` (sortAlpha .Capabilities.APIVersions) }}', 'all')];
    repository.commit({ 'templates/all.yaml': listing });
    await kept.sync();
    const chart = folderOf({ 'Chart.yaml': CHART_YAML, 'templates/all.yaml': listing });
    const flags = ['--dry-run=server', '--kubeconfig', world.virtual.plane.kubeconfig, '-o', 'json'];
    const { manifest } = JSON.parse(await helm('install', 'shop', chart, ...flags));
    const ofInstall = JSON.parse(manifest.slice(manifest.indexOf('{'))).data.value.split(' ');
    const kindsIn = (names: string[]) => names.filter((name) => /\/[A-Z]\w*$/.test(name));
    const ofBundle = (await kept.value('all')).split(' ');
    expect(ofBundle).toEqual(expect.arrayContaining([...ofInstall, 'apps/v1/Scale', 'v1/Eviction']));
    expect(kindsIn(ofBundle)).toEqual(kindsIn(ofInstall));
    expect(await kept.value('version')).toBe(await serverVersion());

    kept.bundle.source.helm = { kubeVersion: '1.31.2', apiVersions: ['extra.test/v1'] };
    await kept.sync();
    expect([await kept.value('version'), await kept.value('widgets')]).toEqual(['v1.31.2', '1']);
    expect(await kept.value('all')).toContain('extra.test/v1');
  });

  it('are read again for a new revision, spec or trigger, and not for a restart or a resync', async () => {
    const { kept, repository, setCrd } = await newChart({ resyncInterval: '1h' });
    await kept.sync();
    await setCrd(true);
    await kept.expectQuietRestart();
    expect(actionsOf((await kept.command('plan', '-o', 'json')).json)).toEqual([]);
    const clock = new ManualClock();
    const running = await kept.keep(clock);
    await expect.poll(() => clock.waitsMs).not.toEqual([]);
    clock.advance(3_600_000);
    await expect.poll(() => running.runs).toEqual(['resync succeeded']);
    expect((await kept.writes()).virtual).toEqual([]);
    await kept.about('trigger');
    await expect.poll(() => running.runs).toEqual(['resync succeeded', 'asked succeeded']);
    expect(await kept.value('widgets')).toBe('1');
    await running.stop();

    await setCrd(false);
    await kept.expectQuietRestart();
    repository.commit();
    expect(actionsOf((await kept.command('plan', '-o', 'json')).json)).toEqual(['delete ConfigMap widgets']);
    expect(actionsOf(await kept.sync())).toEqual(['delete ConfigMap widgets']);
    await setCrd(true);
    kept.bundle.adopt = 'always';
    expect(actionsOf(await kept.sync())).toEqual(['create ConfigMap widgets']);
  });

  it("stay Helm's own for a revision that an earlier vcsync has applied", async () => {
    const { kept, repository, setCrd } = await newChart();
    await kept.sync();
    await kept.editRecord(({ runs }) => delete runs.accepted.capabilities);
    // This brings the objects to what that record stands for.
    await kept.sync();
    expect(await helm('template', repository.url)).toContain(`"${await kept.value('version')}"`);
    expect(await kept.value('version')).not.toBe(await serverVersion());
    await setCrd(true);
    await kept.expectQuietRestart();
    const process = await kept.serve();
    expect(await kept.writes()).toEqual(NO_WRITES);
    await kept.about('trigger');
    await expect.poll(async () => kept.value('version')).toBe(await serverVersion());
    await process.stop('SIGTERM');
  });

  it("are the cluster's in vcsync check", async () => {
    const { kept, repository } = await newChart();
    repository.commit({ 'Chart.yaml': `${CHART_YAML}kubeVersion: '${await serverVersion()}'\n` });
    expect((await kept.command('check')).stdout).toContain('bundle base: its source has 1 manifest');
  });

  it('are read again for another cluster', async () => {
    const { kept, setCrd } = await newChart();
    await setCrd(true);
    await kept.sync();
    kept.entry.kubeconfig = world.host.plane.kubeconfig;
    expect(actionsOf((await kept.command('sync', '-o', 'json')).json)).toEqual(['create ConfigMap version']);
    expect(actionsOf((await kept.command('sync', '-o', 'json')).json)).toEqual([]);
  });

  it('are read again after a restart, if the first run on another cluster was cut short', async () => {
    const { kept } = await newChart();
    await kept.sync();
    await world.virtual.delete(await kept.get('version'));
    await kept.editRecord((state) => {
      state.inventory = {};
      state.runs.accepted.isForOtherCluster = true;
    });
    const running = await kept.keep();
    await expect.poll(() => running.runs).toEqual(['retry succeeded']);
    expect(await kept.value('version')).toBe(await serverVersion());
  });

  it("keep the stored entries of a group whose APIService is the chart's own", async () => {
    const { kept, repository, group, isListed, setCrd } = await newChart();
    await setCrd(true);
    await kept.sync();
    await setCrd(false);
    const { capabilities } = (await kept.record()).runs.accepted;
    const apiService = brokenApiService(group, kept.name);
    onTestFinished(async () => world.virtual.delete(apiService).catch(() => undefined));
    repository.commit({ 'templates/api.yaml': [apiService] });
    await kept.sync();
    await expect.poll(isListed).toBe(true);

    repository.commit({ 'templates/fix.yaml': [settings('1', 'fix')] });
    await kept.sync();
    expect([await kept.value('fix'), await kept.value('widgets')]).toEqual(['1', undefined]);
    await kept.editRecord(({ runs }) => (runs.accepted.capabilities = capabilities));
    repository.commit({ 'templates/fix.yaml': [settings('2', 'fix')] });
    await kept.sync();
    expect([await kept.value('fix'), await kept.value('widgets')]).toEqual(['2', '1']);
    expect((await kept.command('check')).stdout).toContain('bundle base: its source has 4 manifests');
    await world.virtual.delete(apiService);
    await expect.poll(isListed).toBe(false);
  });

  it('fail the run while discovery is incomplete, and the applied revision is still repaired', async () => {
    const { kept, repository, group, setCrd, setServed } = await newChart();
    await setCrd(true);
    await kept.sync();
    await setCrd(false);
    const apiService = brokenApiService(group, kept.name);
    onTestFinished(async () => world.virtual.delete(apiService).catch(() => undefined));
    await setServed(apiService, true);
    await kept.expectQuietRestart();

    repository.commit();
    await kept.sync(1);
    expect((await kept.history())[0].cause).toMatch(
      /discovery is incomplete: .* repair or delete the APIService v1\.g-/,
    );
    expect(await kept.objectWrites()).toEqual([]);
    const running = await kept.keep();
    await world.virtual.delete(await kept.get('widgets'));
    await expect.poll(async () => kept.value('widgets')).toBe('1');
    await setServed(apiService, false);
    await expect.poll(() => running.runs).toContain('retry succeeded');
    expect(await kept.get('widgets')).toBeUndefined();
  });
});
