// Stands in for the host's scheduler, kubelet and provisioner, and notes each Pod that it runs and volume that it gives.
import { bind, statusOf } from '../workloads/fixtures.js';
import { foreignKey, sourceUidOf, wasRaced, type SyncContext } from './books.js';
import { claims, pods } from './kinds.js';
import { tendHostNamespaces } from './namespaces.js';
import { issueOriginals } from './sharing.js';

function spend({ stage, books }: SyncContext, copy: any, violation: string) {
  const { uid, name } = copy.metadata;
  const earlier = books.spent.get(sourceUidOf(copy)) ?? uid;
  stage.trace(`the host starts ${foreignKey(copy)} ${uid}, for ${sourceUidOf(copy)}`);
  if (earlier === uid) books.spent.set(sourceUidOf(copy), uid);
  else books.violations.push(`${violation}: ${name}`);
}

export async function tendPod(scene: SyncContext, pod: any) {
  const { host } = scene.stage;
  const { uid, resourceVersion, deletionTimestamp } = pod.metadata;
  const setPhase = async (phase: 'Running' | 'Succeeded') =>
    host.patch(pod, { metadata: { resourceVersion }, status: statusOf(pod, phase) }, 'kubelet', 'status');
  if (deletionTimestamp) {
    await host.cluster.delete(await host.discovery.resource(pods.resource), pod.metadata, {
      uid,
      gracePeriodSeconds: 0,
    });
  } else if (!pod.spec.nodeName) {
    // A restore of the host has taken this Pod's node away. The syncer must delete it, so the scheduler waits.
    if (scene.books.spent.get(sourceUidOf(pod)) === uid) return false;
    await bind(host, pod);
    spend(scene, pod, 'Pod run twice');
  } else if (pod.status.phase === 'Pending') await setPhase('Running');
  else if (pod.status.phase === 'Running' && pod.spec.restartPolicy === 'Never') await setPhase('Succeeded');
  else return false;
  return true;
}

export async function tendClaim(scene: SyncContext, claim: any) {
  const { host } = scene.stage;
  const { uid, resourceVersion, deletionTimestamp } = claim.metadata;
  const { accessModes, resources, volumeName } = claim.spec;
  if (deletionTimestamp) {
    await host.patch(claim, { metadata: { resourceVersion, finalizers: null } }, 'provisioner');
  } else if (!volumeName) {
    await host.patch(claim, { metadata: { resourceVersion }, spec: { volumeName: `pvc-${uid}` } }, 'provisioner');
    spend(scene, claim, 'claim lost, and given an empty volume');
  } else if (claim.status.capacity?.storage !== resources.requests.storage) {
    const status = { phase: 'Bound', accessModes, capacity: resources.requests };
    await host.patch(claim, { metadata: { resourceVersion }, status }, 'provisioner', 'status');
  } else return false;
  return true;
}

/** Takes each Pod, claim, namespace and Certificate one step further, and says whether any had a step to take. */
export async function tendHost(scene: SyncContext): Promise<boolean> {
  const tend = async (resource: string, one: typeof tendPod) => {
    const listed = await scene.stage.host.list(resource);
    const copies = listed.filter((object) => !scene.books.foreign.has(foreignKey(object)));
    return Promise.all(copies.map(async (copy) => one(scene, copy).catch(wasRaced)));
  };
  return (
    await Promise.all([
      tend(pods.resource, tendPod),
      tend(claims.resource, tendClaim),
      tendHostNamespaces(scene),
      issueOriginals(scene),
    ])
  )
    .flat()
    .includes(true);
}
