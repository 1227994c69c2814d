import { afterAll, beforeAll } from 'vitest';
import { hasCode } from '../../src/kube/errors.js';
import { Informer } from '../../src/kube/informer/informer.js';
import type { Api } from '../support/api.js';

/** A Pod with this image never becomes ready. */
export const BROKEN_IMAGE = 'example.test/broken';
/** The claims of any other class are left alone. */
export const PROVISIONED = /^node-/;

/**
 * Stands in for the kubelet and a provisioner: Pods become ready, their deletions finish, and claims are bound. With
 * `runsPods` off, it only finishes deletions. Returns each Pod's ups and downs, in order, by namespace.
 */
export function useNode(apiOf: () => Api, { runsPods = true } = {}) {
  const stop = new AbortController();
  const histories = new Map<string, string[]>();
  const failures: unknown[] = [];

  async function tendPod(pod: any) {
    const { name, namespace, uid, deletionTimestamp } = pod.metadata;
    const api = apiOf();
    if (deletionTimestamp) {
      const resource = await api.discovery.resource('pods');
      await api.cluster.delete(resource, { name, namespace }, { uid, gracePeriodSeconds: 0 });
    } else if (runsPods && pod.status.phase === 'Pending' && pod.spec.containers[0].image !== BROKEN_IMAGE) {
      // Long enough for a second restart to overlap the first, were one not waited for.
      await new Promise((resolve) => setTimeout(resolve, 100));
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      await api.patch(
        pod,
        { metadata: { resourceVersion: pod.metadata.resourceVersion }, status },
        'kubelet',
        'status',
      );
    }
  }

  async function tendClaim(claim: any) {
    if (!PROVISIONED.test(claim.spec.storageClassName ?? '') || claim.status.phase === 'Bound') return;
    await apiOf().setStatus(claim, { phase: 'Bound', capacity: claim.spec.resources.requests });
  }

  const isUp = (pod: any) => pod?.status.phase === 'Running' && !pod.metadata.deletionTimestamp;
  function observePod(before: any, after: any) {
    const { name, namespace } = (after ?? before).metadata;
    if (isUp(before) === isUp(after)) return;
    histories.set(namespace, [...(histories.get(namespace) ?? []), `${name} ${isUp(after) ? 'up' : 'down'}`]);
  }

  beforeAll(async () => {
    const { cluster, discovery } = apiOf();
    for (const [plural, tend] of [
      ['pods', tendPod],
      ['persistentvolumeclaims', tendClaim],
    ] as const) {
      const informer: Informer = new Informer({
        cluster,
        resource: await discovery.resource(plural),
        onChange: ({ before, after }) => {
          if (tend === tendPod) observePod(before, after);
          if (!after) return;
          tend(after).catch((error: unknown) => {
            if (!hasCode(error, 404, 409) && !stop.signal.aborted) failures.push(error);
          });
        },
      });
      informer.start(stop.signal);
    }
  });
  afterAll(() => {
    stop.abort();
    if (failures.length > 0) throw new AggregateError(failures, 'the stand-in node failed');
  });

  return {
    /** What has happened since the last call. */
    history(namespace: string) {
      const events = histories.get(namespace) ?? [];
      histories.delete(namespace);
      return events;
    },
  };
}
