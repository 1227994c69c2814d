// Whether the syncer and the control plane of a release run, and if not, why.
import * as z from 'zod';
import { listAt, numberAt, textAt } from '../../json/value.js';
import { healthOf } from '../../kinds/health.js';
import { replicasOf } from '../../kinds/readiness.js';
import type { KubeObject } from '../../kube/object.js';
import { PODS } from '../../mirror/resources.js';
import { COMPONENT_LABEL, RELEASE_LABEL, type Release } from '../release.js';
import { DEPLOYMENTS, STATEFUL_SETS } from '../workload-resources.js';

/** The kind of each component's workload. */
export const WORKLOAD_RESOURCES = { syncer: DEPLOYMENTS, 'control-plane': STATEFUL_SETS };

export type Component = keyof typeof WORKLOAD_RESOURCES;

const MAX_REASON_LENGTH = 500;

export const componentStatusSchema = z.object({
  ready: z.boolean().describe('Whether it can work: one replica of the syncer, or a majority of the control plane.'),
  replicas: z.int(),
  readyReplicas: z.int(),
  reason: z.string().optional().describe("Why it or one of its replicas is not ready, such as a Pod's waiting reason."),
});

export type ComponentStatus = z.output<typeof componentStatusSchema>;

/** Returns undefined if the workload does not exist, or belongs to something else. */
export async function readWorkload(release: Release, component: Component): Promise<KubeObject | undefined> {
  const workload = await release.host.get(WORKLOAD_RESOURCES[component], release.nameOf(component));
  return workload && release.owns(workload) ? workload : undefined;
}

/** Returns the tag of a container's image. An image that is named only by its digest has none. */
export function imageTagOf(workload: KubeObject | undefined, container: string): string | undefined {
  const image = ['initContainers', 'containers']
    .flatMap((key) => listAt(workload, 'spec', 'template', 'spec', key))
    .find((one) => textAt(one, 'name') === container);
  return /^[^@]*:([^:/@]+)(?:@|$)/.exec(textAt(image, 'image') ?? '')?.[1];
}

/** A Pod with a fault says more than one that is starting. Without a Pod, the workload may know why it has none. */
function whyNotReady(workload: KubeObject, pods: readonly KubeObject[]): string {
  const reasons = pods.flatMap((pod) => {
    const health = healthOf(pod);
    return health && health.state !== 'healthy' ? { ...health, name: pod.metadata.name } : [];
  });
  const worst = reasons.find(({ state }) => state === 'unhealthy') ?? reasons[0];
  if (worst) return `Pod ${worst.name}: ${worst.reason}`;
  const failure = listAt(workload, 'status', 'conditions').find((one) => textAt(one, 'type') === 'ReplicaFailure');
  const { kind, metadata } = workload;
  return (
    textAt(failure, 'message') ?? `the ${kind} ${metadata.name} has ${pods.length > 0 ? 'too few Pods' : 'no Pod'}`
  );
}

/** It lists the component's Pods only if a replica is not ready. `onError` is called if that list fails. */
export async function componentStatusOf(
  release: Release,
  component: Component,
  workload: KubeObject | undefined,
  onError: (error: unknown) => undefined,
): Promise<ComponentStatus> {
  const { host, namespace, name } = release;
  const title = `the ${WORKLOAD_RESOURCES[component].kind} ${name}-${component}`;
  if (!workload) return { ready: false, replicas: 0, readyReplicas: 0, reason: `${title} does not exist` };
  const replicas = replicasOf(workload);
  const readyReplicas = numberAt(workload, 'status', 'readyReplicas') ?? 0;
  if (replicas === 0) return { ready: false, replicas, readyReplicas, reason: `${title} is scaled to 0` };
  const ready = readyReplicas > (component === 'syncer' ? 0 : replicas / 2);
  if (readyReplicas >= replicas) return { ready, replicas, readyReplicas };
  const labelSelector = `${RELEASE_LABEL}=${name},${COMPONENT_LABEL}=${component}`;
  const pods = await host.list(PODS, { namespace, labelSelector }).catch(onError);
  const reason = pods ? whyNotReady(workload, pods) : `${title} has ${readyReplicas} of ${replicas} Pods ready`;
  return { ready, replicas, readyReplicas, reason: reason.slice(0, MAX_REASON_LENGTH) };
}
