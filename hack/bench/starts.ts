// Cold syncs and restarts, each timed from the start of the process.
import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from './bare-client.js';
import { figure, medians, secondsOf, type Figure, type Benchmark } from './figures.js';
import { pathOf, BenchClusters } from './bench-clusters.js';
import type { PodVariety } from './objects.js';
import { cpuFigures, measureUnit, type CostPerObject } from './unit.js';

interface Targets {
  readonly seconds?: number;
  readonly units?: number;
  readonly peakMiB?: number;
  readonly writes?: number;
}

async function measureStart(
  clusters: BenchClusters,
  tenant: object,
  per: Omit<CostPerObject, 'targetUnits'>,
  targets: Targets,
): Promise<[seconds: Figure, ...Figure[]]> {
  await clusters.newWrites();
  const syncer = clusters.run([tenant]);
  const seconds = await syncer.caughtUp();
  const { cpuSeconds, peakMiB } = await syncer.usage();
  // Wait, so that writes which a timer triggers are counted too.
  await sleep(2000);
  await syncer.stop();
  return [
    figure('seconds', seconds, targets.seconds),
    ...cpuFigures(cpuSeconds, await measureUnit(clusters), { ...per, targetUnits: targets.units }),
    figure('peak MiB', peakMiB, targets.peakMiB),
    { ...figure('writes', await clusters.newWrites(), targets.writes), isWorstCase: true },
  ];
}

async function copiesIn(clusters: BenchClusters, namespace: string, plural: string, count: number) {
  const copies = await clusters.host.list(pathOf(namespace, plural));
  if (copies.length !== count) throw new Error(`the host has ${copies.length} ${plural}, not ${count}`);
  return copies;
}

export const coldConfigMaps =
  (count: number, ratio: number, targets: Targets): Benchmark =>
  async (settings) =>
    BenchClusters.use(settings, async (clusters) => {
      await clusters.seed('source', { configMaps: count });
      let bodies: object[] = [];
      const syncer = async (name: string) => {
        const tenant = await clusters.tenant(name, 'none', 'source');
        const figures = await measureStart(clusters, tenant, { count, noun: 'ConfigMap' }, targets);
        bodies = (await copiesIn(clusters, name, 'configmaps', count)).map(
          ({ metadata: { name, labels, annotations }, data }) => ({ metadata: { name, labels, annotations }, data }),
        );
        return figures;
      };
      const bareClient = async (name: string) => {
        await clusters.namespace(clusters.host, name);
        return secondsOf(async () =>
          inParallel(count, async (at) => clusters.host.send('POST', pathOf(name, 'configmaps'), bodies[at])),
        );
      };
      return medians(settings.runs, async (run) => {
        // Alternate the order, because the client that runs second finds more objects on the server.
        const early = run % 2 === 1 ? await bareClient(`bare-${run}`) : undefined;
        const figures = await syncer(`sync-${run}`);
        const bare = early ?? (await bareClient(`bare-${run}`));
        return [
          ...figures,
          figure('seconds, bare client', bare),
          figure('times the bare client', figures[0].value / bare, ratio),
        ];
      });
    });

/** A cold start with Pods, and then a restart with the same Pods. */
export const podStarts =
  (count: number, variety: PodVariety, targets: Readonly<Record<'cold' | 'restart', Targets>>): Benchmark =>
  async (settings) =>
    medians(settings.runs, async () =>
      BenchClusters.use(settings, async (clusters) => {
        await clusters.seedDns();
        await clusters.seed('a', { pods: count, variety });
        const tenant = await clusters.tenant('a', 'workloads');
        const cold = await measureStart(clusters, tenant, { count, noun: 'Pod' }, targets.cold);
        await copiesIn(clusters, 'a', 'pods', count);
        const again = await measureStart(clusters, tenant, { count, noun: 'Pod' }, { ...targets.restart, writes: 0 });
        return [...cold, ...again.map((one) => ({ ...one, what: `restart: ${one.what}` }))];
      }),
    );

/** Each Service in a Pod's own namespace gives it seven variables, so `linked` makes its copy ten times as large. */
export const restart =
  (scale: number, services: 'apart' | 'linked', targets: Targets): Benchmark =>
  async (settings) =>
    BenchClusters.use(settings, async (clusters) => {
      await clusters.seedDns();
      if (services === 'apart') await clusters.seed('services', { services: 50 * scale });
      for (let part = 0; part < scale; part++)
        await clusters.seed(`part-${part}`, { configMaps: 2000, pods: 1000, services: services === 'linked' ? 50 : 0 });
      const tenant = await clusters.tenant('a', 'workloads');
      const first = clusters.run([tenant]);
      await first.caughtUp();
      await first.stop();
      await copiesIn(clusters, 'a', 'pods', 1000 * scale);
      const per = { count: 3050 * scale, noun: 'object' };
      return medians(settings.runs, async () => measureStart(clusters, tenant, per, { ...targets, writes: 0 }));
    });

/** Measures the syncer's heap for each additional Pod, which covers its source, its copy and its token's Secret. */
export const podMemory: Benchmark = async (settings) =>
  BenchClusters.use(settings, async (clusters) => {
    await clusters.seedDns();
    const tenant = await clusters.tenant('a', 'workloads');
    const heaps: number[] = [];
    for (const part of ['one', 'two']) {
      await clusters.seed(part, { pods: 1000 });
      for (const isRestart of [false, true]) {
        const syncer = clusters.run([tenant]);
        await syncer.caughtUp();
        if (isRestart) heaps.push((await syncer.usage(true)).heapMiB);
        await syncer.stop();
      }
    }
    const [before = 0, after = 0] = heaps;
    return [figure('KB of heap a Pod', ((after - before) * 2 ** 20) / 1e6, 10)];
  });
