import { problem } from '../../converge/decide/problems.js';
import type { Problem } from '../../converge/record/record.js';
import { bytesOf } from '../../kube/informer/budget.js';
import type { KubeObject } from '../../kube/object.js';
import type { Snapshot } from '../snapshot.js';

/** A copy is larger than its source by its marks, its managedFields and, for a Pod, the variables of Services. */
const COPY_BYTES_PER_SOURCE_BYTE = 3;
const MIN_COPY_BYTES = 16 * 2 ** 20;
export const COPY_LIMIT_RETRY_MS = 30_000;

/**
 * Refuses to create a copy, or to make one larger, while the tenant's cached copies are past their limit. Counting
 * sources is not enough: a copy can be far larger than its source, and can outlive it.
 */
export function refusalOverLimit(
  { tenant, syncSpec, source, copy, hostCopyBytes }: Snapshot,
  wanted: KubeObject,
): Problem | undefined {
  const limitBytes = Math.max(MIN_COPY_BYTES, COPY_BYTES_PER_SOURCE_BYTE * tenant.limits.bytes);
  if (syncSpec.to.side !== 'host' || hostCopyBytes <= limitBytes) return undefined;
  if (copy && (syncSpec.onlyReferenced || bytesOf(wanted) <= bytesOf(copy))) return undefined;
  const message =
    `the tenant's copies on the host are past their limit of ${limitBytes} bytes, so this object is not mirrored; ` +
    'delete some objects, or have the operator raise limits.bytes';
  return problem('refused', `limit ${source?.metadata.uid ?? ''}`, [], message);
}
