import { describe, expect, it } from 'vitest';
import { spawnVcsync } from '../support/program.js';
import type { ProxiedRequest } from '../support/proxy.js';
import { NO_WRITES, uniqueName, useClusters } from '../support/world.js';
import { actionsOf, configMap, namespace, objectOf, widgetCrd } from './fixtures.js';
import { asHook, job, newHookChart, POD_SPEC } from './hook-fixtures.js';
import { settings } from './kept.js';

const world = useClusters({ host: {}, virtual: {} });

const PRE = 'pre-install,pre-upgrade';

describe('a chart without helm.hooks', () => {
  it('reports its hooks once, runs none, and counts as installed after the opt-in', async () => {
    const name = uniqueName('migrate');
    const chart = await newHookChart(world, {
      migrate: asHook(job(name), 'pre-upgrade'),
      seed: asHook(job('seed'), 'post-install'),
      smoke: asHook(job('smoke'), 'test'),
      backup: asHook(job('backup'), 'pre-delete,pre-rollback'),
    });
    delete chart.helm.hooks;
    const { warnings } = await chart.sync();
    expect(warnings).toHaveLength(4);
    expect(warnings.join()).toMatch(`Job ${name} is a Helm hook (pre-upgrade), and is skipped; to run install and`);
    expect(await chart.events('HooksSkipped', name)).toEqual([expect.stringContaining('set helm.hooks: true')]);
    for (const { status, stdout } of [await chart.about('history'), await chart.command('status')])
      expect([status, stdout]).toEqual([0, expect.stringContaining(`Job ${name} (pre-upgrade)`)]);
    await chart.writes();
    const process = await chart.serve();
    expect((await process.fetch('/metrics')).text).toMatch(/^vcsync_bundle_skipped_hooks\{.*\} 4$/m);
    expect(process.output.stderr).toContain('is a Helm hook (test)');
    await process.stop();
    expect(await chart.writes()).toEqual(NO_WRITES);

    chart.helm.values.release = 'b';
    await chart.sync();
    expect(await chart.writes()).toMatchObject({ virtual: ['patch configmaps settings'] });
    expect([chart.jobs.started, await chart.value()]).toEqual([[], 'b false']);

    chart.helm.hooks = true;
    expect((await chart.sync()).warnings).toEqual(Array(2).fill(expect.stringContaining('runs only install and')));
    expect([chart.jobs.started, await chart.value()]).toEqual([[name], 'b true']);
  });

  it('is applied although a test repeats a key, and applies no item of a List that is a test', async () => {
    const list = asHook({ apiVersion: 'v1', kind: 'List', metadata: {}, items: [configMap('fixture')] }, 'test');
    const repeated =
      'apiVersion: v1\nkind: Pod\nkind: Pod\nmetadata: {name: smoke, annotations: {helm.sh/hook: test}}\n';
    const files = { 'templates/repeated.yaml': repeated };
    const chart = await newHookChart(
      world,
      { list, one: asHook(job('a'), 'test'), two: asHook(job('a'), 'test') },
      files,
    );
    delete chart.helm.hooks;
    expect((await chart.sync()).warnings).toHaveLength(4);
    expect(await chart.names('configmaps')).toEqual(['settings']);
  });
});

describe('a chart with helm.hooks', () => {
  it('runs its hooks in order around the manifests, once for each revision and each change of values', async () => {
    const [group, space] = [`${uniqueName('g')}.example.test`, uniqueName('space')];
    const widget = objectOf(`${group}/v1`, 'Widget', 'first', { metadata: { namespace: space } });
    const chart = await newHookChart(
      world,
      {
        space: namespace(space),
        widget: asHook(widget, 'pre-install', { weight: -10 }),
        late: asHook(job('a-late'), 'pre-install', { weight: 10, policy: 'hook-succeeded' }),
        migrate: asHook(job('migrate', { ttlSecondsAfterFinished: 0 }), PRE, { weight: 2 }),
        script: asHook(configMap('script'), PRE, { weight: 2, policy: 'hook-succeeded' }),
        seed: asHook(job('seed'), 'post-install'),
        notify: asHook(job('notify'), 'post-upgrade'),
      },
      { 'crds/widget.yaml': [widgetCrd(group)] },
    );
    const plan = (await chart.command('plan')).stdout;
    expect(plan).toMatch(/create Job \S+\/migrate .*\n +then: it runs as a pre-install hook/);
    expect(plan).toMatch(/settings[^]*then: it runs as a post-install hook/);
    expect((await chart.objectWrites()).filter((write) => !write.startsWith('dry '))).toEqual([]);

    await chart.sync();
    expect(await chart.objectWrites()).toEqual([
      `create namespaces ${space}`,
      `create customresourcedefinitions widgets.${group}`,
      'create widgets first',
      'create configmaps script',
      'create jobs migrate',
      'create jobs a-late',
      'delete jobs a-late',
      'patch jobs migrate',
      'delete configmaps script',
      'create configmaps settings',
      'create jobs seed',
    ]);
    await expect.poll(async () => chart.names('jobs')).toEqual(['seed']);
    await chart.expectQuietRestart();
    chart.bundle.timeout = '4m';
    await chart.about('trigger');
    await chart.sync();
    expect([await chart.objectWrites(), await chart.value()]).toEqual([[], 'a false']);

    chart.helm.values.release = 'b';
    await chart.sync();
    expect(await chart.value()).toBe('b true');
    await chart.expectQuietRestart();
    chart.change({ more: settings('1', 'more') });
    await chart.sync();
    expect(chart.jobs.started).toEqual(['migrate', 'a-late', 'seed', 'migrate', 'notify', 'migrate', 'notify']);
  });

  it('applies and prunes nothing after a failed pre hook, which runs again only when asked', async () => {
    const name = uniqueName('migrate');
    const chart = await newHookChart(world, {
      migrate: asHook(job(name), 'pre-upgrade', { policy: 'hook-succeeded,hook-failed' }),
      old: settings('1', 'old'),
    });
    await chart.sync();
    chart.jobs.results[name] = 'Failed';
    chart.change({ old: settings('1', 'new') });
    const { changes } = await chart.sync(1);
    expect(changes).toMatchObject([
      { source: { name }, reason: expect.stringMatching(/^the pre-upgrade hook failed: Backoff.*vcsync trigger/) },
    ]);
    expect(await chart.events('BundleFailed', name)).toHaveLength(1);
    expect(await chart.names('jobs')).toEqual([]);
    await chart.expectQuietRestart(1);

    const running = await chart.keep();
    await world.virtual.patch(await chart.get('old'), { data: { value: 'drift' } });
    await expect.poll(async () => chart.value('old')).toBe('1');
    expect([await chart.names('configmaps'), await chart.value()]).toEqual([['old', 'settings'], 'a false']);
    expect(chart.jobs.started).toEqual([name]);

    chart.jobs.results[name] = undefined;
    await chart.about('trigger');
    await expect.poll(() => running.runs).toContain('asked succeeded');
    expect([await chart.names('configmaps'), chart.jobs.started]).toEqual([
      ['new', 'settings'],
      [name, name],
    ]);
  });

  it('runs the install hooks again for a new revision while a post-install hook has failed', async () => {
    const chart = await newHookChart(world, {
      first: asHook(job('first'), 'post-install', { policy: 'hook-succeeded' }),
      seed: asHook(job('seed'), 'post-install', { policy: 'hook-succeeded' }),
    });
    chart.jobs.results.seed = 'Failed';
    expect(actionsOf(await chart.sync(1))).toEqual([
      'create ConfigMap settings',
      'create Job first',
      'failed Job seed',
    ]);
    await chart.sync(1, '--retry');
    expect(chart.jobs.started).toEqual(['first', 'seed', 'seed']);
    chart.jobs.results.seed = undefined;
    chart.change({ more: settings('1', 'more') });
    await chart.sync();
    expect([chart.jobs.started.slice(3), await chart.names('jobs')]).toEqual([['first', 'seed'], []]);
  });

  it('goes on when a Pod that passed the timeout finishes, and does not start it again', async () => {
    const pod = objectOf('v1', 'Pod', '', { spec: POD_SPEC, metadata: { name: undefined, generateName: 'check-' } });
    const account = objectOf('v1', 'ServiceAccount', 'hook');
    pod.spec = { ...POD_SPEC, serviceAccountName: 'hook' };
    const chart = await newHookChart(world, { pod: asHook(pod, PRE), account: asHook(account, PRE) });
    chart.bundle.timeout = '5s';
    const syncing = chart.sync(1);
    await expect.poll(async () => chart.names('pods')).toHaveLength(1);
    const [live] = await world.virtual.list('pods', chart.name);
    await world.virtual.setStatus(live, { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] });
    expect((await syncing).changes.at(-1).reason).toContain("did not finish within the bundle's timeout");
    await chart.expectQuietRestart(1);
    await world.virtual.setStatus(live, { phase: 'Succeeded' });
    await chart.sync();
    expect(await chart.objectWrites()).toEqual(['create configmaps settings']);
  });

  it("leaves a foreign object at a hook's name alone, even with adopt: always", async () => {
    const chart = await newHookChart(world, { script: asHook(configMap('script'), PRE) });
    chart.bundle.adopt = 'always';
    const foreign = await world.virtual.create(configMap('script', { metadata: { namespace: chart.name } }));
    expect(actionsOf(await chart.sync(3))).toEqual(['blocked ConfigMap script']);
    expect([await chart.objectWrites(), await chart.get('script')]).toEqual([[], foreign]);
    await chart.expectQuietRestart(3);
    await world.virtual.delete(foreign);
    expect(actionsOf(await chart.sync())).toEqual(['create ConfigMap script', 'create ConfigMap settings']);
  });

  it('keeps the earlier object when the server refuses a hook, and does not repeat the refusal', async () => {
    const chart = await newHookChart(world, { migrate: asHook(job('migrate'), PRE) });
    await chart.sync();
    const { uid } = (await chart.get('migrate', 'jobs')).metadata;
    chart.change({ migrate: asHook(job('migrate', { parallelism: -1 }), PRE) });
    expect(actionsOf(await chart.sync(1))).toEqual(['refused Job migrate']);
    expect((await chart.get('migrate', 'jobs')).metadata.uid).toBe(uid);
    await chart.expectQuietRestart(1);
  });

  it('creates a hook with a random name once, while the retries of a later hook are refused', async () => {
    const chart = await newHookChart(world, {
      script: asHook(configMap('script-{{ randAlpha 8 | lower }}'), PRE),
      migrate: asHook(job('migrate', { parallelism: -1 }), PRE),
    });
    const running = await chart.keep();
    await expect.poll(() => running.runs.length).toBeGreaterThanOrEqual(2);
    expect(await chart.names('configmaps')).toHaveLength(1);
  });

  it('runs a Job that is both a pre-install and a post-install hook once in each phase', async () => {
    const chart = await newHookChart(world, { both: asHook(job('both'), 'pre-install,post-install') });
    await chart.sync();
    const writes = (await chart.objectWrites()).filter((write) => !write.startsWith('dry '));
    expect(writes).toEqual(['create jobs both', 'create configmaps settings', 'delete jobs both', 'create jobs both']);
    await chart.expectQuietRestart();
  });

  it('waits for a Job with a random name after a crash, and deletes it with the next release', async () => {
    const chart = await newHookChart(world, {
      migrate: asHook(job('migrate-{{ randAlpha 8 | lower }}'), PRE),
      password: asHook(configMap('password'), 'pre-install'),
    });
    const proxy = await chart.proxy('virtual');
    proxy.on({ verb: 'create', resource: 'jobs' }, { after: async () => process.stop('SIGKILL'), times: 1 });
    const process = spawnVcsync(['sync', '-c', await chart.grantedFile()], chart.env);
    expect(await process.exited).toBeNull();
    await chart.sync();
    expect(chart.jobs.started).toHaveLength(1);

    chart.helm.values.release = 'b';
    await chart.sync();
    expect(await chart.names('jobs')).toEqual([chart.jobs.started[1]]);
    expect(await chart.names('configmaps')).toEqual(['password', 'settings']);
  });

  it('runs each hook of an upgrade once, after kill -9 at each of its writes', async () => {
    const chart = await newHookChart(world, {
      migrate: asHook(job('migrate', { ttlSecondsAfterFinished: 0 }), PRE),
      check: asHook(job('check'), PRE),
      notify: asHook(job('notify'), 'post-upgrade', { policy: 'hook-succeeded' }),
    });
    await chart.sync();
    const proxies = [await chart.proxy('host'), await chart.proxy('virtual')];
    let process: ReturnType<typeof spawnVcsync>;
    chart.helm.values.release = 'b';
    const file = await chart.grantedFile();
    // Each process dies after its first write. So every state between two writes is one that a new process starts from.
    for (const proxy of proxies)
      proxy.on(({ write }: ProxiedRequest) => write, { after: async () => process.stop('SIGKILL') });
    let [kills, exit] = [-1, null as number | null];
    for (; exit === null && kills < 40; kills++) {
      process = spawnVcsync(['sync', '-c', file], chart.env);
      exit = await process.exited;
    }
    expect(exit).toBe(0);
    expect(kills).toBeGreaterThanOrEqual(18);
    const writes = proxies[1]!.requests({ write: true }).map(({ verb, name }) => `${verb} ${name}`);
    expect(writes).toEqual([
      'delete check',
      'create check',
      'create migrate',
      'patch migrate',
      'patch settings',
      'create notify',
      'delete notify',
    ]);
    expect(await chart.value()).toBe('b true');
  }, 240_000);
});
