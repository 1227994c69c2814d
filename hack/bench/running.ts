// Benchmarks of a syncer that has finished its initial sync.
import { setTimeout as sleep } from 'node:timers/promises';
import { startProxy } from '../../test/support/proxy.js';
import { inParallel } from './bare-client.js';
import { worstCaseFigure, figure, medians, percentile, secondsOf, type Benchmark } from './figures.js';
import { configMap, pod } from './objects.js';
import { pathOf, BenchClusters } from './bench-clusters.js';
import { cpuFigures, measureUnit } from './unit.js';

const CHANGES = 500;
const IDLE_SECONDS = 120;
let marks = 0;

/** Returns functions that time one change of a ConfigMap, in milliseconds until the host's watch event. */
async function changeTimers(
  clusters: BenchClusters,
  tenant: string,
): Promise<Record<'mirrored' | 'bare', () => Promise<number>>> {
  const path = pathOf(tenant, 'configmaps');
  await clusters.host.send('POST', path, configMap(tenant, 'bare'));
  const seen = await clusters.host.watch(path);
  const time = async (isBare: boolean): Promise<number> => {
    const mark = `mark-${marks++}.`;
    const arrival = seen(mark);
    const sentAtMs = performance.now();
    await (isBare ? clusters.host : clusters.virtual).send('PATCH', `${path}/${isBare ? 'bare' : 'config-0'}`, {
      data: { mark },
    });
    const fromMs = isBare ? sentAtMs : performance.now();
    const ms = (await arrival) - fromMs;
    await sleep(5);
    return ms;
  };
  return { mirrored: async () => time(false), bare: async () => time(true) };
}

export const latency: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    await clusters.seed('a', { configMaps: 2000 });
    await clusters.run([await clusters.tenant('a', 'none')]).caughtUp();
    const time = await changeTimers(clusters, 'a');
    return medians(settings.runs, async () => {
      const [mirrored, bare]: [number[], number[]] = [[], []];
      for (let change = 0; change < CHANGES; change++) {
        mirrored.push(await time.mirrored());
        bare.push(await time.bare());
      }
      return [50, 99].flatMap((rank) => {
        const [ours, base] = [percentile(mirrored, rank / 100), percentile(bare, rank / 100)];
        const above = figure(`p${rank} ms above that`, ours - base, rank === 50 ? 2 : 5);
        return [figure(`p${rank} ms`, ours), figure(`p${rank} ms, bare patch`, base), above];
      });
    });
  });

export const idle: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    await clusters.seed('a', { configMaps: 200, pods: 100, services: 5 });
    const [host, virtual] = await Promise.all([startProxy(clusters.host.plane), startProxy(clusters.virtual.plane)]);
    const tenant = { ...(await clusters.tenant('a', 'workloads')), kubeconfig: virtual.kubeconfig };
    const syncer = clusters.run([tenant], {
      host: { kubeconfig: host.kubeconfig },
      leaderElection: true,
      listen: '127.0.0.1:0',
    });
    await syncer.caughtUp();
    // Wait until the garbage collector has finished its work after the initial sync.
    await sleep(30_000);
    for (const proxy of [host, virtual]) proxy.clearRequests();
    const before = await syncer.usage();
    await sleep(IDLE_SECONDS * 1000);
    const used = (await syncer.usage()).cpuSeconds - before.cpuSeconds;
    const others = [...host.requests(), ...virtual.requests()].filter(
      ({ verb, resource, subresource }) => verb !== 'watch' && resource !== 'leases' && subresource !== 'token',
    );
    await syncer.stop();
    await Promise.all([host.close(), virtual.close()]);
    return [
      figure('% of a core', (100 * used) / IDLE_SECONDS, 0.5),
      ...cpuFigures(used, await measureUnit(clusters), { count: IDLE_SECONDS, noun: 'second' }),
      figure('other requests', others.length, 0),
    ];
  });

export const neighbour: Benchmark = async (settings) =>
  medians(settings.runs, async () =>
    BenchClusters.use(settings, async (clusters) => {
      await clusters.seed('quiet', { configMaps: 1 });
      await clusters.seed('loud', {});
      await clusters.run([await clusters.tenant('quiet', 'none'), await clusters.tenant('loud', 'none')]).caughtUp(2);
      const time = await changeTimers(clusters, 'quiet');
      const path = pathOf('loud', 'configmaps');
      const last = (await clusters.host.watch(path))('"the-last"');
      const burst = { isOver: false };
      void inParallel(4999, async (index) => clusters.virtual.send('POST', path, configMap('loud', `burst-${index}`)))
        .then(async () => clusters.virtual.send('POST', path, configMap('loud', 'the-last')))
        .then(async () => last)
        .then(() => (burst.isOver = true));
      const lags: number[] = [];
      while (!burst.isOver) lags.push(await time.mirrored());
      return [
        figure('p50 ms', percentile(lags, 0.5)),
        figure('p99 ms', percentile(lags, 0.99), 500),
        // The changes are sequential, so a stall delays only one of them and the percentiles can hide it.
        figure('longest ms', Math.max(...lags)),
        figure('changes', lags.length),
      ];
    }),
  );

export const failover: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    await clusters.seed('a', { configMaps: 200, pods: 100, services: 5 });
    const tenants = [await clusters.tenant('a', 'workloads')];
    let leader = clusters.run(tenants, { leaderElection: true });
    await leader.caughtUp();
    const time = await changeTimers(clusters, 'a');
    const after = async (signal: NodeJS.Signals): Promise<number> => {
      const standby = clusters.run(tenants, { leaderElection: true });
      await sleep(2000 + Math.random() * 5000);
      const seconds = await secondsOf(async () => {
        await leader.stop(signal);
        await time.mirrored();
      });
      leader = standby;
      return seconds;
    };
    return medians(settings.runs, async () => [
      worstCaseFigure('seconds after SIGTERM', await after('SIGTERM'), 2),
      worstCaseFigure('seconds after kill -9', await after('SIGKILL'), 20),
    ]);
  });

/** The tenants share one API server, but each has its own connections and watches to it. */
export const manyTenants =
  (permissions: 'wide' | 'least'): Benchmark =>
  async (settings) =>
    BenchClusters.use(settings, async (clusters) => {
      const tenants: object[] = [];
      for (let index = 0; index < 100; index++) tenants.push(await clusters.tenant(`tenant-${index}`, 'workloads'));
      const election = { leaderElection: true };
      const rest = {
        ...election,
        ...(permissions === 'least' && (await clusters.leastPermissions(tenants, election))),
      };
      const residentWith = async (count: number): Promise<number> => {
        const syncer = clusters.run(tenants.slice(0, count), rest);
        await syncer.caughtUp(count);
        await sleep(15_000);
        const { residentMiB } = await syncer.usage();
        await syncer.stop();
        return residentMiB;
      };
      return medians(settings.runs, async () => {
        const [one, all] = [await residentWith(1), await residentWith(100)];
        return [figure('MiB with 1', one), figure('MiB with 100', all), figure('MiB a tenant', (all - one) / 99, 3)];
      });
    });

/** Continuously creates, updates and deletes objects with new names. 100 ConfigMaps and 100 Pods exist at any time. */
export const churn: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    await clusters.seedDns();
    await clusters.seed('a', { pods: 1 });
    const syncer = clusters.run([await clusters.tenant('a', 'workloads')], { listen: '127.0.0.1:0' });
    await syncer.caughtUp();
    const [maps, pods] = [pathOf('a', 'configmaps'), pathOf('a', 'pods')];
    const figures = [];
    const heaps = [];
    let step = 0;
    for (const quarter of [1, 2, 3, 4]) {
      for (const endMs = performance.now() + settings.minutes * 15_000; performance.now() < endMs; step++) {
        const pace = sleep(100);
        await clusters.virtual.send('POST', maps, configMap('a', `c-${step}`));
        await clusters.virtual.send('POST', pods, pod('a', `c-${step}`));
        for (const path of [maps, pods]) {
          if (step >= 50)
            await clusters.virtual.send('PATCH', `${path}/c-${step - 50}`, { metadata: { labels: { old: 'yes' } } });
          if (step >= 100) await clusters.virtual.send('DELETE', `${path}/c-${step - 100}`);
        }
        await pace;
      }
      const { heapMiB, residentMiB } = await syncer.usage(true);
      heaps.push(heapMiB);
      const when = `after ${+((quarter * settings.minutes) / 4).toFixed(2)} min`;
      figures.push(figure(`heap MiB ${when}`, heapMiB), figure(`resident MiB ${when}`, residentMiB));
    }
    const [, halfway = NaN, , last = NaN] = heaps;
    return [
      ...figures,
      figure('heap MiB, second half', last - halfway, 1),
      figure('writes', await clusters.newWrites()),
    ];
  });
