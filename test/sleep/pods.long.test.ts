import { afterEach, describe, expect, it, vi } from 'vitest';
import { advanceSleep } from '../../src/release/sleep/steps.js';
import { useClusters } from '../support/world.js';
import { bind, newWorkloads, startPod, statusOf } from '../workloads/fixtures.js';
import { installRelease } from './fixtures.js';

const world = useClusters({ host: {}, virtual: { controllerManager: true } });
afterEach(() => void vi.unstubAllEnvs());

const containers = [{ name: 'app', image: 'app:1' }];

/** The test runs the syncer, and acts as the host's scheduler and kubelet. */
async function newSleeper(hasHostNamespaces = false) {
  const { host, virtual } = world;
  vi.stubEnv('TEST_HOST_NAMESPACES', hasHostNamespaces ? '1' : '');
  const tenant = await newWorkloads(world);
  const { name } = tenant;
  await tenant.service('dns', { ports: [{ port: 53, protocol: 'UDP' }] });
  const values = hasHostNamespaces ? { tenant: { hostNamespaces: { pattern: `${name}-*` } } } : {};
  // The test's syncer already has a ClusterRole with the name that the chart uses.
  const release = await installRelease(host, name, values, 'Helm 4', '--take-ownership', '--force-conflicts');
  const template = (app: string, restartPolicy: string) => ({
    metadata: { labels: { app, case: name } },
    spec: { containers, restartPolicy },
  });
  const copy = async (app: string) => (await tenant.copies('pods')).find(({ metadata }) => metadata.labels.app === app);
  return {
    tenant,
    ...release,
    copy,
    job: async (app: string) =>
      tenant.make({
        apiVersion: 'batch/v1',
        kind: 'Job',
        metadata: { name: app },
        spec: { backoffLimit: 0, template: template(app, 'Never') },
      }),
    deployment: async (app: string) =>
      tenant.make({
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: app },
        spec: { selector: { matchLabels: { app } }, template: template(app, 'Always') },
      }),
    /** Mirrors the Pods of these apps, starts them, and mirrors their status. */
    async start(...apps: string[]) {
      const present = async () => (await virtual.list('pods', name)).map(({ metadata }) => metadata.labels.app);
      await expect.poll(present).toEqual(expect.arrayContaining(apps));
      await tenant.sync();
      for (const app of apps) await startPod(host, await copy(app));
      await tenant.sync();
    },
    async exit(app: string, exitCode: number) {
      const pod = await copy(app);
      const status = statusOf(pod, 'Succeeded');
      const containerStatuses = [{ ...status.containerStatuses[0], state: { terminated: { exitCode } } }];
      await host.setStatus(pod, { ...status, containerStatuses, phase: exitCode === 0 ? 'Succeeded' : 'Failed' });
    },
    /** As the kubelet does once the containers have stopped. */
    async finishDeletions() {
      for (const pod of await tenant.copies('pods')) if (pod.metadata.deletionTimestamp) await host.delete(pod, 0);
    },
    phases: async () =>
      (await virtual.list('pods', name)).map(({ metadata, status }) => `${metadata.labels.app} ${status.phase}`),
    appsOnHost: async () => (await tenant.copies('pods')).map(({ metadata }) => metadata.labels.app).sort(),
    jobs: async () =>
      Object.fromEntries(
        (await virtual.list('jobs', name)).map(({ metadata, status }) => [
          metadata.name,
          `${status.succeeded ?? 0} succeeded, ${status.failed ?? 0} failed`,
        ]),
      ),
  };
}

describe("a tenant's Pods, under its real controller manager", () => {
  it('are replaced after a sleep, but for those that finished, though the tenant never heard of that', async () => {
    const { host, virtual } = world;
    const sleeper = await newSleeper();
    const { tenant, command, copy } = sleeper;
    const { name } = tenant;
    for (const app of ['before', 'broken', 'during', 'running']) await sleeper.job(app);
    await sleeper.deployment('web');
    await tenant.pod('bare', {}, { labels: { app: 'bare' } });
    await sleeper.start('bare', 'before', 'broken', 'during', 'running', 'web');
    // The tenant knows only that the first has a node, and nothing of the others' progress.
    await sleeper.deployment('bound');
    for (const app of ['unplaced', 'unseen']) await sleeper.job(app);
    await expect.poll(sleeper.phases).toHaveLength(9);
    await tenant.sync();
    await bind(host, await copy('bound'));
    await tenant.sync();
    await startPod(host, await copy('unseen'), 'Succeeded');
    await sleeper.exit('before', 0);
    await sleeper.exit('broken', 7);
    const oldUids = (await virtual.list('pods', name)).map(({ metadata }) => metadata.uid);

    const list = [
      `${name} has 9 Pods to delete from the host.`,
      'These Pods have no controller, and would be lost:',
      `  ${name}/bare`,
      'These Jobs would be interrupted, and get a new Pod on waking:',
      ...['during', 'running', 'unplaced'].map((job) => `  ${name}/${job}`),
      '',
    ].join('\n');
    expect(await command('sleep', '--dry-run')).toMatchObject({ status: 0, stdout: list });
    expect(await command('sleep')).toMatchObject({ status: 3, stdout: list, stderr: expect.stringContaining('--yes') });
    expect(await sleeper.writes()).toEqual([]);

    expect(await command('sleep', '--yes', '--timeout=1ms')).toMatchObject({ status: 1 });
    expect((await copy('web')).metadata.deletionGracePeriodSeconds).toBe(30);
    await sleeper.exit('during', 0);
    await sleeper.exit('running', 143);
    await sleeper.exit('web', 0);
    await sleeper.finishDeletions();
    expect(await command('sleep')).toMatchObject({ status: 0 });
    expect(await sleeper.appsOnHost()).toEqual([]);
    const deletes = (await sleeper.writes()).filter(({ verb }) => verb === 'delete');
    expect(deletes.map(({ body }: any) => typeof body.preconditions.uid)).toEqual(Array(9).fill('string'));

    // A second sleep, before any syncer has run, keeps what the first has stored.
    await command('wake', '--timeout=1ms');
    expect(await command('sleep')).toMatchObject({ status: 0 });
    let syncer: Awaited<ReturnType<typeof tenant.run>> | undefined;
    await sleeper.wake(async () => (syncer = await tenant.run()));
    await expect.poll(sleeper.appsOnHost).toEqual(['bound', 'running', 'unplaced', 'web']);
    await expect.poll(sleeper.jobs).toEqual({
      before: '1 succeeded, 0 failed',
      broken: '0 succeeded, 1 failed',
      during: '1 succeeded, 0 failed',
      running: '0 succeeded, 0 failed',
      unplaced: '0 succeeded, 0 failed',
      unseen: '1 succeeded, 0 failed',
    });
    const old = (await virtual.list('pods', name)).filter(({ metadata }) => oldUids.includes(metadata.uid));
    expect(
      old.map(({ metadata, status }) => [
        metadata.labels.app,
        status.phase,
        status.containerStatuses[0].state.terminated.exitCode,
      ]),
    ).toEqual([
      ['before', 'Succeeded', 0],
      ['broken', 'Failed', 7],
      ['during', 'Succeeded', 0],
      ['unseen', 'Succeeded', 0],
    ]);
    expect(syncer!.logs().filter(({ level }) => level !== 'info')).toEqual([]);
    await expect.poll(async () => (await tenant.command('plan', '--exit-code')).status).toBe(0);
    await syncer!.stop('SIGTERM');
    await tenant.expectQuietRestart();
  });

  it('are ended correctly by a syncer that starts while the sleep is unfinished', async () => {
    const sleeper = await newSleeper();
    const { tenant } = sleeper;
    for (const app of ['fails', 'succeeds']) await sleeper.job(app);
    await sleeper.start('fails', 'succeeds');
    // Interrupting a Job loses no Pod, so nothing is asked.
    expect((await sleeper.command('sleep', '--timeout=1ms')).stderr).toContain('timed out waiting for the Pods');
    const { uid } = (await sleeper.copy('fails')).metadata;

    await sleeper.wake(async () => {
      await tenant.run();
      expect(await sleeper.phases()).toEqual(['fails Running', 'succeeds Running']);
      await sleeper.exit('fails', 137);
      await sleeper.exit('succeeds', 0);
      const { host } = world;
      // The syncer may be faster, and the API server then removes the Pod by itself.
      for (const pod of await tenant.copies('pods'))
        if (pod.metadata.deletionTimestamp) await host.delete(pod, 0).catch(() => undefined);
    });
    await expect.poll(sleeper.jobs).toEqual({ fails: '0 succeeded, 0 failed', succeeds: '1 succeeded, 0 failed' });
    await expect.poll(async () => (await tenant.copies('pods')).map(({ metadata }) => metadata.uid)).not.toContain(uid);
    await expect.poll(sleeper.appsOnHost).toEqual(['fails']);
  });

  it('lose the finalizer of an unfinished sleep in a teardown', async () => {
    const sleeper = await newSleeper();
    await sleeper.job('once');
    await sleeper.start('once');
    await advanceSleep(sleeper.release);
    await sleeper.finishDeletions();
    expect((await sleeper.copy('once')).metadata.finalizers).toEqual(['vcsync.io/sleep']);
    const { tenant } = sleeper;
    expect(await tenant.command('teardown', '--tenant', tenant.name, '--host-only', '--yes')).toMatchObject({
      status: 0,
    });
    expect(await sleeper.appsOnHost()).toEqual([]);
  });

  it.each([false, true])(
    'are deleted after the syncer has stopped, and no others (hostNamespaces: %s)',
    async (has) => {
      const { host } = world;
      const sleeper = await newSleeper(has);
      const { tenant } = sleeper;
      const { name, copyNamespace } = tenant;
      await sleeper.deployment('web');
      await sleeper.start('web');
      const { labels, annotations } = (await sleeper.copy('web')).metadata;
      const create = async (metadata: object) =>
        host.create({
          apiVersion: 'v1',
          kind: 'Pod',
          metadata: { namespace: copyNamespace, ...metadata },
          spec: { containers },
        });
      const others = [
        await create({ name: 'backup', labels: { ...labels, app: 'backup' }, annotations }),
        await create({ name: 'neighbour', labels: { ...labels, 'vcsync.io/tenant': 'other' }, annotations }),
        await create({ name: 'unmarked' }),
      ];
      const syncerLabels = { 'vcsync.io/release': name, 'vcsync.io/component': 'syncer' };
      if (has)
        await host.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default', namespace: name } });
      const syncerPod = await create({ name: 'syncer', namespace: name, labels: syncerLabels });

      expect(await advanceSleep(sleeper.release)).toEqual({
        is: 'waiting',
        waitsFor: `the Pod ${name}/syncer to stop`,
      });
      expect((await sleeper.copy('web')).metadata.deletionTimestamp).toBeUndefined();
      await host.delete(syncerPod);
      expect(await advanceSleep(sleeper.release)).toMatchObject({ is: 'waiting' });
      await sleeper.finishDeletions();
      expect(await sleeper.command('sleep')).toMatchObject({ status: 0 });
      expect(await host.list('pods', copyNamespace)).toEqual(others);

      await sleeper.wake(async () => tenant.run());
      await expect.poll(sleeper.appsOnHost).toEqual(['backup', 'web']);
      expect(await sleeper.phases()).toEqual(['web Pending']);
    },
  );
});
