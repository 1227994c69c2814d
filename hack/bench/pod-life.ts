// A Pod's whole life. The benchmark plays the tenant, and the host's scheduler and kubelet.
import { setTimeout as sleep } from 'node:timers/promises';
import { listAt, textAt, type JsonObject } from '../../src/json/value.js';
import type { KubeObject, ObjectName } from '../../src/kube/object.js';
import { translatedName } from '../../src/mirror/mapping/names.js';
import { inParallel } from './bare-client.js';
import { BenchClusters, pathOf } from './bench-clusters.js';
import { figure, medians, worstCaseFigure, type Benchmark } from './figures.js';
import { podOf, type PodVariety } from './objects.js';
import { cpuFigures, measureUnit } from './unit.js';

const TENANT = 'a';
const NODE = 'node-1';
const WARM_UP_PODS = 100;
const MEASURED_PODS = 300;
const EVENT_REASONS = ['Scheduled', 'Pulling', 'Pulled', 'Created', 'Started'];
const STATUS_CHANGES = 4;
const TIME = '2026-01-01T00:00:00Z';

/** The kubelet's status after one change: 0 is creating, 1 is running, 2 is ready, and 3 is ready after a restart. */
function statusAfter(change: number, copy: KubeObject, index: number): JsonObject {
  const [isRunning, ready] = [change >= 1, change >= 2];
  const podIP = `10.244.${index >> 8}.${index & 255}`;
  const condition = (type: string, isTrue: boolean): JsonObject => ({
    type,
    status: isTrue ? 'True' : 'False',
    lastTransitionTime: TIME,
  });
  return {
    phase: isRunning ? 'Running' : 'Pending',
    message: `change ${change}`,
    startTime: TIME,
    hostIP: '192.0.2.1',
    ...(isRunning && { podIP, podIPs: [{ ip: podIP }] }),
    conditions: [
      condition('PodReadyToStartContainers', isRunning),
      condition('Initialized', true),
      condition('Ready', ready),
      condition('ContainersReady', ready),
      condition('PodScheduled', true),
    ],
    containerStatuses: listAt(copy, 'spec', 'containers').map((container) => ({
      name: textAt(container, 'name'),
      image: textAt(container, 'image'),
      imageID: '',
      ready,
      restartCount: Math.max(0, change - 2),
      state: isRunning ? { running: { startedAt: TIME } } : { waiting: { reason: 'ContainerCreating' } },
    })),
  };
}

/** Returns a function that takes one Pod through its life. Each step waits for the syncer, so that none is skipped. */
async function lifeOfPod(
  { host, virtual }: BenchClusters,
  variety: PodVariety,
): Promise<(index: number) => Promise<void>> {
  const [pods, events] = [pathOf(TENANT, 'pods'), pathOf(TENANT, 'events')];
  const [sources, copies, secrets] = await Promise.all([
    virtual.follow(pods),
    host.follow(pods),
    host.follow(pathOf(TENANT, 'secrets')),
  ]);
  const schedule = async (index: number): Promise<{ source: ObjectName; copy: KubeObject }> => {
    const source = { namespace: TENANT, name: `pod-${index}` };
    const name = translatedName(TENANT, source);
    await virtual.send('POST', pods, podOf(variety, TENANT, index));
    const copy = await copies.until(name, () => true);
    await host.send('POST', `${pods}/${name}/binding`, { metadata: { name }, target: { name: NODE } });
    await sources.until(source.name, (pod) => textAt(pod, 'spec', 'nodeName') !== undefined);
    return { source, copy };
  };
  // One Pod stays, so that its placeholder Node is not created and deleted as the others come and go.
  await schedule(WARM_UP_PODS + MEASURED_PODS);

  return async (index) => {
    const { source, copy } = await schedule(index);
    const { name } = copy.metadata;
    const involvedObject = { apiVersion: 'v1', kind: 'Pod', namespace: TENANT, name, uid: copy.metadata.uid };
    for (const reason of EVENT_REASONS) {
      const lastTimestamp = new Date().toISOString();
      await host.send('POST', events, {
        metadata: { name: `${name}.${reason.toLowerCase()}` },
        involvedObject,
        type: 'Normal',
        reason,
        message: `${reason}: ${TENANT}/${name}`,
        source: { component: 'kubelet' },
        count: 1,
        firstTimestamp: lastTimestamp,
        lastTimestamp,
      });
    }
    for (let change = 0; change < STATUS_CHANGES; change++) {
      const status = statusAfter(change, copy, index);
      await host.send('PATCH', `${pods}/${name}/status`, { status });
      await sources.until(source.name, (pod) => textAt(pod, 'status', 'message') === status.message);
    }

    await virtual.send('DELETE', `${pods}/${source.name}`);
    await copies.until(name, ({ metadata }) => metadata.deletionTimestamp !== undefined);
    await host.send('DELETE', `${pods}/${name}?gracePeriodSeconds=0`);
    await sources.untilGone(source.name);
    await secrets.untilGone(translatedName(TENANT, source, 'tokens'));
  };
}

export const podLife =
  (variety: PodVariety, targets: Readonly<Partial<Record<'units' | 'writes' | 'peakMiB', number>>>): Benchmark =>
  async (settings) =>
    medians(settings.runs, async () =>
      BenchClusters.use(settings, async (clusters) => {
        await clusters.seedDns();
        await clusters.seed(TENANT, { variety });
        const syncer = clusters.run([await clusters.tenant(TENANT, 'workloads')]);
        await syncer.caughtUp();
        const live = await lifeOfPod(clusters, variety);
        await inParallel(WARM_UP_PODS, live);
        await clusters.newWrites();
        const before = await syncer.usage();
        const ownBefore = process.cpuUsage();
        await inParallel(MEASURED_PODS, async (index) => live(WARM_UP_PODS + index));
        const own = process.cpuUsage(ownBefore);
        // Wait, so that work which follows the last deletion is counted too.
        await sleep(500);
        const { cpuSeconds, peakMiB } = await syncer.usage();
        const writes = await clusters.newWrites();
        await syncer.stop();
        const per = { count: MEASURED_PODS, noun: 'Pod', targetUnits: targets.units };
        const unitSeconds = await measureUnit(clusters);
        return [
          ...cpuFigures(cpuSeconds - before.cpuSeconds, unitSeconds, per),
          // The benchmark's own 13 writes and 3 watches show what a request costs when it is not sent in a tight loop.
          figure('units per Pod, bare client', (own.user + own.system) / 1e6 / unitSeconds / MEASURED_PODS),
          worstCaseFigure('writes per Pod', writes / MEASURED_PODS, targets.writes),
          figure('peak MiB', peakMiB, targets.peakMiB),
        ];
      }),
    );
