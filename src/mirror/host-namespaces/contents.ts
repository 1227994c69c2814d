// Deleting a namespace deletes all that is in it, so its contents are read live first.
import type { TenantConfig } from '../../config/schema.js';
import { matchesGlob } from '../../converge/replace/rules.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { fetchNamespacedResources } from '../../kube/discovery/api-groups.js';
import { hasCode, lacksPermission } from '../../kube/errors.js';
import { apiVersionOf, resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { RESOURCE_MARK } from '../mapping/marking-mapper.js';
import { PURPOSE_LABEL, TENANT_LABEL } from '../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../resources.js';
import { CREATED_BY_KUBERNETES, SETUP_PURPOSE } from './names.js';

/** What keeps a namespace from being deleted. Each object is given as its kind and name. */
export interface NamespaceContents {
  readonly canListClaims: boolean;
  /** The group versions that did not answer, so their objects are unknown. */
  readonly unavailableApis: readonly string[];
  readonly claims: readonly string[];
  /** Those of `claims` that are not copies, and that no copy owns. */
  readonly foreignClaims: readonly string[];
  /** The tenant's other copies. */
  readonly copies: readonly string[];
  readonly foreign: readonly string[];
  /** The UIDs of the copies, and of the objects that the host's garbage collector deletes with them. */
  readonly ownedUids: ReadonlySet<unknown>;
}

interface ListedObject {
  readonly resource: Resource;
  readonly object: KubeObject;
}

const MAX_NAMED = 3;
const CONTROLLER_LABELS = ['endpoints.kubernetes.io/managed-by', 'endpointslice.kubernetes.io/managed-by'];
const CONTROLLERS = /^endpoint-controller$|-controller\.k8s\.io$/;
/** Kubernetes gives these the labels of their Service, but not its annotations. */
const DERIVED_FROM_SERVICES = ['endpoints', 'endpointslices.discovery.k8s.io'];
/** The metrics APIs store no objects. */
const METRICS_GROUPS = /(?:^|\.)metrics\.k8s\.io$/;

const isClaim = (resource: Resource): boolean => resourceName(resource) === PERSISTENT_VOLUME_CLAIMS.plural;

function isFromKubernetes({ resource, object: { metadata } }: ListedObject): boolean {
  return (
    metadata.name === CREATED_BY_KUBERNETES[resourceName(resource)] ||
    CONTROLLER_LABELS.some((key) => CONTROLLERS.test(metadata.labels?.[key] ?? ''))
  );
}

/** The label alone is no proof, because an operator may pass a copy's labels on to the objects that it creates. */
function isCopy({ resource, object: { metadata } }: ListedObject, tenant: string): boolean {
  const name = resourceName(resource);
  return (
    metadata.labels?.[TENANT_LABEL] === tenant &&
    (metadata.annotations?.[RESOURCE_MARK] === name || DERIVED_FROM_SERVICES.includes(name))
  );
}

function isIgnored({ resource, object }: ListedObject, { hostNamespaces }: TenantConfig): boolean {
  const name = `${resourceName(resource)}/${object.metadata.name}`;
  return hostNamespaces?.ignoredObjects.some((glob) => matchesGlob(glob, name)) ?? false;
}

function hasOnlyOwnersIn({ metadata: { ownerReferences = [] } }: KubeObject, uids: ReadonlySet<unknown>): boolean {
  return ownerReferences.length > 0 && ownerReferences.every(({ uid }) => uids.has(uid));
}

/** Adds the UID of each object that the garbage collector deletes when these owners are gone. */
function withDependents(owners: readonly unknown[], listed: readonly ListedObject[]): Set<unknown> {
  const uids = new Set(owners);
  for (let before = 0; before < uids.size;) {
    before = uids.size;
    for (const { object } of listed) if (hasOnlyOwnersIn(object, uids)) uids.add(object.metadata.uid);
  }
  return uids;
}

async function listObjects(
  host: Cluster,
  namespace: string,
): Promise<{ listed: ListedObject[]; canListClaims: boolean; unavailableApis: string[] }> {
  const { resources, unavailable } = await fetchNamespacedResources(host, (group) => !METRICS_GROUPS.test(group));
  const unavailableApis = new Set(unavailable.map(({ group, version }) => `${group}/${version}`));
  const listed: ListedObject[] = [];
  let canListClaims = false;
  for (const resource of resources.filter(({ plural }) => plural !== 'events')) {
    const objects = await host.list(resource, { namespace, metadataOnly: true }).catch((error: unknown) => {
      if (resource.group !== '' && hasCode(error, 503)) unavailableApis.add(apiVersionOf(resource));
      else if (!lacksPermission(error) && !hasCode(error, 405)) throw error;
    });
    canListClaims ||= objects !== undefined && isClaim(resource);
    for (const object of objects ?? []) listed.push({ resource, object });
  }
  return { listed, canListClaims, unavailableApis: [...unavailableApis] };
}

/**
 * Reads every resource that vcsync may list there. An object of any other resource is not noticed. After deleting the
 * copies, pass the `ownedUids` of an earlier read, so that objects that wait for the garbage collector do not count.
 */
export async function readContents(
  host: Cluster,
  tenant: TenantConfig,
  namespace: string,
  deletedUids: ReadonlySet<unknown> = new Set(),
): Promise<NamespaceContents> {
  const { listed, canListClaims, unavailableApis } = await listObjects(host, namespace);
  const copyUids = listed.filter((one) => isCopy(one, tenant.name)).map(({ object }) => object.metadata.uid);
  const ownedUids = withDependents([...deletedUids, ...copyUids], listed);
  const remaining = listed.filter(
    ({ object }) => !object.metadata.deletionTimestamp && !hasOnlyOwnersIn(object, deletedUids),
  );
  const claims = remaining.filter(({ resource }) => isClaim(resource));
  const others = remaining.filter(
    (one) =>
      !isClaim(one.resource) && !isFromKubernetes(one) && one.object.metadata.labels?.[PURPOSE_LABEL] !== SETUP_PURPOSE,
  );
  const isForeign = ({ object }: ListedObject): boolean => !ownedUids.has(object.metadata.uid);
  const describe = ({ resource, object }: ListedObject): string => `${resource.kind} ${object.metadata.name}`;
  return {
    canListClaims,
    unavailableApis,
    claims: claims.map(describe),
    foreignClaims: claims.filter(isForeign).map(describe),
    copies: others.filter((one) => isCopy(one, tenant.name)).map(describe),
    foreign: others.filter((one) => isForeign(one) && !isIgnored(one, tenant)).map(describe),
    ownedUids,
  };
}

function listNames(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Returns why a namespace with these contents must not be deleted, and what to do about it. */
export function whyKept(contents: NamespaceContents): string | undefined {
  const { canListClaims, unavailableApis, claims, copies, foreign } = contents;
  if (!canListClaims)
    return 'vcsync may not list its PersistentVolumeClaims; check that it holds no data, and delete it';
  if (claims.length > 0)
    return `it holds ${listNames(claims)}; if the data is not needed, delete those PVCs on the host`;
  if (foreign.length > 0)
    return `it holds ${listNames(foreign)}, which vcsync did not create; move or delete those objects, or add them to hostNamespaces.ignoredObjects`;
  if (unavailableApis.length > 0)
    return `the host's API ${listNames(unavailableApis)} is unavailable, so its objects cannot be listed; repair or delete that APIService`;
  return copies.length > 0 ? `it still holds ${listNames(copies)}; delete those copies on the host` : undefined;
}
