import { beforeAll } from 'vitest';
import { useClusters } from '../support/world.js';
import { newBundle } from './bundle.js';
import { CLASSES } from './manifests.js';
import { useNode } from './node.js';

/** A cluster with the real workload controllers and a stand-in node. */
export function useWorkloadCluster() {
  const world = useClusters({
    cluster: { controllerManager: ['garbagecollector', 'statefulset', 'deployment', 'replicaset', 'pvc-protection'] },
  });
  const node = useNode(() => world.cluster);
  beforeAll(async () => Promise.all(CLASSES.map(async (one) => world.cluster.create(one))));

  /** Installs the manifests and waits until they are ready. */
  async function running(rules: any, ...manifests: any[]) {
    const bundle = await newBundle(world.cluster, world.sandbox);
    bundle.rules = rules;
    await bundle.apply(manifests, 0, '--wait');
    await bundle.requests();
    node.history(bundle.name);
    return {
      bundle,
      set: await bundle.get('sts', 'web'),
      pods: await bundle.uids('pods'),
      claims: await bundle.uids('pvc'),
    };
  }

  return { world, node, running };
}
