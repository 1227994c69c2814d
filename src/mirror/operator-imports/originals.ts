// Decides which of the host's objects a tenant may obtain by naming them.
import { resourceName, type KubeObject, type Resource, type StringMap } from '../../kube/object.js';
import { RESOURCE_MARK } from '../mapping/marking-mapper.js';
import { NAME_MARK, PURPOSE_LABEL, TENANT_LABEL } from '../mapping/names.js';
import type { ImportRequest, Referrer } from './references.js';

/** The names of records, of the Pods' owner, and of Helm's releases. They are refused before such an object exists. */
const RESERVED_PREFIXES = ['vcsync.', 'sh.helm.release.'];
/** These labels are on companions, on the chart's objects and on a bundle's objects. No referrer's copy has one. */
const OWN_LABELS = [PURPOSE_LABEL, 'vcsync.io/release', 'vcsync.io/bundle'];

export type Importability =
  | { readonly is: 'absent' }
  | { readonly is: 'importable'; readonly referrer: Referrer }
  /**
   * A `reserved` name never becomes importable. A `managedByVcsync` name does if that object is deleted and the
   * operator creates its own. A `notOwnedByReferrer` name does if the operator adds the owner reference or the
   * `ownerAnnotation`.
   */
  | { readonly is: 'reserved' | 'managedByVcsync' | 'notOwnedByReferrer' };

/** An operator can pass the marks of the referrer's copy on to its object. Those marks name another resource. */
function isMadeByVcsync({ metadata }: KubeObject, tenant: string, resource: Resource): boolean {
  const { labels = {}, annotations = {} } = metadata;
  const ownResource = resourceName(resource);
  const isCopy = NAME_MARK in annotations && (annotations[RESOURCE_MARK] ?? ownResource) === ownResource;
  return isCopy || (labels[TENANT_LABEL] ?? tenant) !== tenant || OWN_LABELS.some((key) => key in labels);
}

function isTied({ metadata }: KubeObject, { copy, ownerAnnotation }: Referrer): boolean {
  if (!copy) return false;
  if (copy.uid !== undefined && metadata.ownerReferences?.some(({ uid }) => uid === copy.uid)) return true;
  return ownerAnnotation !== undefined && metadata.annotations?.[ownerAnnotation] === copy.name;
}

export function importabilityOf(
  { name, nameOnHost, onHost, referrers }: ImportRequest,
  tenant: string,
  resource: Resource,
): Importability {
  // A translated name has a hash of the tenant's name, so nothing of the platform team's is there by chance.
  const isPlainName = nameOnHost.name === name.name;
  if (isPlainName && RESERVED_PREFIXES.some((prefix) => name.name.startsWith(prefix))) return { is: 'reserved' };
  if (!onHost) return { is: 'absent' };
  if (isMadeByVcsync(onHost, tenant, resource)) return { is: 'managedByVcsync' };
  const referrer = referrers.find((one) => !isPlainName || isTied(onHost, one));
  return referrer ? { is: 'importable', referrer } : { is: 'notOwnedByReferrer' };
}

/** Returns what the cache keeps of a host object: what `importabilityOf` reads, and nothing that can hold a secret value. */
export function ownershipOnly(object: KubeObject, ownerAnnotations: readonly string[]): KubeObject {
  const { namespace, name, uid, resourceVersion, ownerReferences, labels, annotations } = object.metadata;
  const pick = (map: StringMap = {}, keys: readonly string[]): StringMap =>
    Object.fromEntries(Object.entries(map).filter(([key]) => keys.includes(key)));
  return {
    apiVersion: object.apiVersion,
    kind: object.kind,
    // The syncer ignores an update that changes only `metadata.resourceVersion`. This copy of it makes a change of the
    // content, such as a renewed certificate, count as an update.
    contentVersion: resourceVersion,
    metadata: {
      namespace,
      name,
      uid,
      resourceVersion,
      ownerReferences,
      labels: pick(labels, [TENANT_LABEL, ...OWN_LABELS]),
      annotations: pick(annotations, [NAME_MARK, RESOURCE_MARK, ...ownerAnnotations]),
    },
  };
}
