// The marks in a tenant's cluster that contain the tenant's name.
import { MEMBER_ANNOTATION, tenantBundleId } from '../../../bundle/ownership-marks.js';
import { withValueAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { finalizerOf, IMPORTED_LABEL } from '../../../mirror/mapping/names.js';

const memberPrefixOf = (tenant: string): string => `${tenantBundleId(tenant, '').namespace}/`;

export function withTenantName(object: KubeObject, from: string, to: string): KubeObject {
  if (from === to) return object;
  const { labels, annotations, finalizers } = object.metadata;
  const member = annotations?.[MEMBER_ANNOTATION];
  let renamed = object;
  if (member?.startsWith(memberPrefixOf(from))) {
    const value = memberPrefixOf(to) + member.slice(memberPrefixOf(from).length);
    renamed = withValueAt(renamed, ['metadata', 'annotations', MEMBER_ANNOTATION], value);
  }
  if (labels?.[IMPORTED_LABEL] === from) renamed = withValueAt(renamed, ['metadata', 'labels', IMPORTED_LABEL], to);
  if (finalizers?.includes(finalizerOf(from))) {
    const replaced = finalizers.map((finalizer) => (finalizer === finalizerOf(from) ? finalizerOf(to) : finalizer));
    renamed = withValueAt(renamed, ['metadata', 'finalizers'], [...new Set(replaced)]);
  }
  return renamed;
}
