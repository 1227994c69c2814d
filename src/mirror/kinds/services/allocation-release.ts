import { listAt, numberAt } from '../../../json/value.js';
import { pause } from '../../../kube/abort.js';
import type { KubeObject } from '../../../kube/object.js';
import { Awaiting, type SyncContext } from '../../kind.js';
import { SERVICES } from '../../resources.js';
import { addressesOf } from './reservations.js';

// The tenant's API server frees a deleted Service's cluster IPs and node ports at once. The host frees them only when
// the copy has been deleted too, so a new Service that reuses them must let that deletion go first.

const RELEASE_TIMEOUT_MS = 5000;
const RELEASE_POLL_MS = 20;

/** One key for each cluster IP and node port of a Service, for `SyncContext.isVouchedFor`. */
export function allocationKeys(service: KubeObject): string[] {
  const nodePorts = listAt(service, 'spec', 'ports').flatMap((port) => numberAt(port, 'nodePort') ?? []);
  return [...addressesOf(service), ...nodePorts].map((value) => `service-allocation/${value}`);
}

function isHeldByAnotherCopy(context: SyncContext): boolean {
  const { source } = context;
  try {
    const isHeld = allocationKeys(source).some((key) => context.isVouchedFor(key));
    return isHeld && !context.counterpart(SERVICES, source.metadata)?.copy;
  } catch (error) {
    // A kind that cannot be listed, such as Pods, must not keep Services from being created.
    if (error instanceof Awaiting) return false;
    throw error;
  }
}

/**
 * Delays the creation of a copy while another of the tenant's copies holds one of its values. It does not throw
 * `Awaiting`, which has no deadline: a finalizer or the deletion brake can keep the other copy for ever.
 */
export async function waitForRelease(context: SyncContext): Promise<void> {
  if (context.copy || context.isPlan) return;
  const deadline = performance.now() + RELEASE_TIMEOUT_MS;
  while (isHeldByAnotherCopy(context) && performance.now() < deadline) await pause(RELEASE_POLL_MS);
}
