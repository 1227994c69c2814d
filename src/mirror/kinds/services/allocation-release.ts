import { stringifyJson } from '../../../json/text.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import { SERVICES } from '../../resources.js';
import { allocatedValuesOf } from './service-fields.js';

// The tenant's API server frees a deleted Service's cluster IPs and node ports at once. The host frees them only when
// the copy has been deleted too, so a new Service that reuses them must let that deletion go first.

const RELEASE_TIMEOUT_MS = 5000;

/** Returns an index key for each cluster IP and each node port of a Service. See `CacheReader.isHeldByCopy`. */
export function allocationKeys(service: KubeObject): string[] {
  return allocatedValuesOf(service).map((value) => `service-allocation/${stringifyJson(value)}`);
}

/**
 * Delays the creation of a copy while another of the tenant's copies holds one of its values. The wait has a limit,
 * because a finalizer or the deletion brake can keep the other copy for ever.
 */
export function waitForRelease({ source, copy, isDryRun, cache, needs }: SyncContext): void {
  if (copy || isDryRun || !allocationKeys(source).some((key) => cache.isHeldByCopy(SERVICES, key))) return;
  needs.waitAtMost(RELEASE_TIMEOUT_MS, 'the copy of a deleted Service still holds its cluster IP or a node port');
}
