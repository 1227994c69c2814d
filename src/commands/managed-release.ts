import { BUNDLE_LABEL } from '../bundle/ownership-marks.js';
import { hasCode, lacksPermission } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { TENANTS } from '../operator/api/resources.js';
import type { Release } from '../release/release.js';

/** The operator's workloads have a bundle's label. */
export const hasBundleLabel = ({ metadata }: KubeObject): boolean => metadata.labels?.[BUNDLE_LABEL] !== undefined;

/** Returns undefined if the release has no Tenant, or the host does not serve Tenants. */
export async function findTenantObject({ host, namespace, name }: Release): Promise<KubeObject | undefined> {
  return host.get(TENANTS, { namespace, name }).catch((error: unknown) => {
    if (!hasCode(error, 404)) throw error;
    return undefined;
  });
}

/** If the user may not read Tenants, the label alone decides. */
export async function isManagedByOperator(release: Release, workloads: readonly KubeObject[]): Promise<boolean> {
  if (!workloads.some(hasBundleLabel)) return false;
  try {
    return (await findTenantObject(release)) !== undefined;
  } catch (error) {
    if (!lacksPermission(error)) throw error;
    return true;
  }
}
