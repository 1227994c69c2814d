import { DIGESTS_ANNOTATION } from '../converge/decide/comparison.js';
import { PLAIN_NAME_ANNOTATION, plainNameOf } from '../converge/names.js';
import type { Owner } from '../converge/target.js';
import { objectAt, textAt } from '../json/value.js';
import { factsOf } from '../kinds/catalog.js';
import { groupOf, type KubeObject, type StringMap } from '../kube/object.js';

// Marks are the label and the annotation that say which bundle owns an object. They and the record's name are a stored
// format: every later release must find the objects that this release applied.

export const BUNDLE_LABEL = 'vcsync.io/bundle';
export const MEMBER_ANNOTATION = 'vcsync.io/member';
const CREATE_ONLY_ANNOTATION = 'vcsync.io/create-only';
/** Marks an object that was written as a Helm hook. Its value is the ID of that attempt in the record. */
export const HOOK_ATTEMPT_ANNOTATION = 'vcsync.io/hook-attempt';
export const HELM_POLICY_ANNOTATION = 'helm.sh/resource-policy';

/** The paths under `metadata` that vcsync adds to a bundle's object. */
export const OWN_METADATA_PATHS: readonly (readonly string[])[] = [
  ['labels', BUNDLE_LABEL],
  ...[MEMBER_ANNOTATION, DIGESTS_ANNOTATION, PLAIN_NAME_ANNOTATION].map((key) => ['annotations', key]),
];

const TENANT_LABEL = 'vcsync.io/tenant';

/** A bundle is identified by its name and by the namespace of its record. */
export interface BundleId {
  readonly namespace: string;
  readonly name: string;
}

/** A namespace cannot contain a dot, so a tenant's bundle never has the same ID as a bundle of `vcsync apply`. */
const TENANT_PREFIX = 'tenant.';

/** A bundle in a config file is identified by its tenant, whichever host namespace holds its record. */
export function tenantBundleId(tenant: string, name: string): BundleId {
  return { namespace: TENANT_PREFIX + tenant, name };
}

const OPERATOR_PREFIX = 'operator.';

/** The bundle with which the operator installs the chart for the Tenant of this namespace and name. */
export function operatorBundleId({ namespace, name }: BundleId): BundleId {
  return { namespace: OPERATOR_PREFIX + namespace, name };
}

/** Returns the namespace and name of the Tenant that an object's marks name, if they name one. */
export function operatorTenantOf({ metadata }: KubeObject): BundleId | undefined {
  const [namespace, name] = (textAt(metadata.annotations, MEMBER_ANNOTATION) ?? '').split('/');
  return namespace?.startsWith(OPERATOR_PREFIX) && name
    ? { namespace: namespace.slice(OPERATOR_PREFIX.length), name }
    : undefined;
}

function describeBundle({ namespace, name }: BundleId): string {
  if (namespace.startsWith(OPERATOR_PREFIX)) return `the Tenant ${namespace.slice(OPERATOR_PREFIX.length)}/${name}`;
  return namespace.startsWith(TENANT_PREFIX)
    ? `the bundle ${name} of the tenant ${namespace.slice(TENANT_PREFIX.length)}`
    : `the bundle ${name}, whose record is in the namespace ${namespace}`;
}

export function recordNameOf({ namespace, name }: BundleId): BundleId {
  return { namespace, name: `vcsync.bundle.${name}` };
}

export function isCreateOnly({ metadata }: KubeObject): boolean {
  return (textAt(metadata.annotations, CREATE_ONLY_ANNOTATION) ?? 'false') !== 'false';
}

export function hasKeepPolicy({ metadata }: KubeObject): boolean {
  return textAt(metadata.annotations, HELM_POLICY_ANNOTATION) === 'keep';
}

/** Returns a text such as `Deployment.apps/shop/web` or `Namespace//shop`. No part can contain a slash. */
function identityOf({ apiVersion, kind, metadata }: KubeObject, name: string): string {
  const group = groupOf(apiVersion);
  return `${kind}${group && `.${group}`}/${metadata.namespace ?? ''}/${name}`;
}

/**
 * The API server copies the Pod template's labels to these kinds only if they have no labels. Our label would prevent
 * that, so copy them here.
 */
function labelsOf(object: KubeObject): StringMap {
  const labels = object.metadata.labels ?? {};
  const inherits = ['batch/v1 Job', 'v1 ReplicationController'].includes(`${object.apiVersion} ${object.kind}`);
  return inherits && Object.keys(labels).length === 0
    ? (objectAt(object, 'spec', 'template', 'metadata', 'labels') as StringMap)
    : labels;
}

/** Adds the marks to the object's own metadata. The Pod template is not changed, so no Pod restarts. */
export function withOwnershipMarks(object: KubeObject, bundle: BundleId): KubeObject {
  const { metadata } = object;
  const mark = `${bundle.namespace}/${bundle.name}/${identityOf(object, metadata.name)}`;
  const labels = { ...labelsOf(object), [BUNDLE_LABEL]: bundle.name };
  return {
    ...object,
    metadata: { ...metadata, labels, annotations: { ...metadata.annotations, [MEMBER_ANNOTATION]: mark } },
  };
}

function plainNameIn(live: KubeObject): string {
  return plainNameOf(live, factsOf({ group: groupOf(live.apiVersion), kind: live.kind }).maxNameLength);
}

/** Whether the object has this name, or a name that `create-first` derives from it. Its marks are not read. */
export function isNamedFor(live: KubeObject, plainName: string): boolean {
  const metadata = { name: live.metadata.name, annotations: { [PLAIN_NAME_ANNOTATION]: plainName } };
  return plainNameIn({ ...live, metadata }) === plainName;
}

/** Finds the owner of the live object for `plainName`. Marks that were copied from another object are ignored. */
export function ownerByMarks(live: KubeObject, bundle: BundleId, plainName: string): Owner {
  const { labels, annotations } = live.metadata;
  const [namespace, name, ...identity] = (textAt(annotations, MEMBER_ANNOTATION) ?? '').split('/');
  const livePlainName = plainNameIn(live);
  if (identity.join('/') !== identityOf(live, livePlainName)) {
    const tenant = textAt(labels, TENANT_LABEL);
    return tenant === undefined ? { is: 'unmarked' } : { is: 'foreign', owner: `the tenant ${tenant}` };
  }
  if (namespace !== bundle.namespace || name !== bundle.name)
    return { is: 'foreign', owner: describeBundle({ namespace: namespace ?? '', name: name ?? '' }) };
  return livePlainName === plainName ? { is: 'ours' } : { is: 'foreign', owner: `this bundle, ${livePlainName}` };
}

/** Finds the bundle or the tenant that owns a live object, for a caller that is neither. */
export function anyOwnerByMarks(live: KubeObject): Owner {
  // No bundle has this ID, so the marks of every bundle count as foreign.
  return ownerByMarks(live, { namespace: '', name: '' }, live.metadata.name);
}
