// Seconds of CPU vary by a factor of two between runs on a shared machine, so CPU is also given in units. One unit is
// the CPU time that the warmed-up bare client spends on creating one 1-KiB ConfigMap.
import { randomUUID } from 'node:crypto';
import { inParallel } from './bare-client.js';
import { pathOf, type BenchClusters } from './bench-clusters.js';
import { figure, type Figure } from './figures.js';
import { configMap } from './objects.js';

const WARM_UP_CREATES = 500;
const MEASURED_CREATES = 1000;

/** Returns the CPU seconds of one unit. Call it next to the measurement that it is for, while no syncer is busy. */
export async function measureUnit(clusters: BenchClusters): Promise<number> {
  const namespace = `unit-${randomUUID()}`;
  await clusters.namespace(clusters.host, namespace);
  const create = async (count: number): Promise<number> => {
    const bodies = Array.from({ length: count }, () => configMap(namespace, randomUUID()));
    const usedBefore = process.cpuUsage();
    await inParallel(count, async (at) => clusters.host.send('POST', pathOf(namespace, 'configmaps'), bodies[at]));
    const { user, system } = process.cpuUsage(usedBefore);
    return (user + system) / 1e6 / count;
  };
  await create(WARM_UP_CREATES);
  return create(MEASURED_CREATES);
}

/** The objects that a benchmark's CPU time is divided among, and the most units that each may cost. */
export interface CostPerObject {
  readonly count: number;
  readonly noun: string;
  readonly targetUnits?: number | undefined;
}

export function cpuFigures(cpuSeconds: number, unitSeconds: number, per: CostPerObject): Figure[] {
  return [
    figure('CPU seconds', cpuSeconds),
    figure(`units per ${per.noun}`, cpuSeconds / unitSeconds / per.count, per.targetUnits),
    figure('ms per unit', unitSeconds * 1000),
  ];
}
