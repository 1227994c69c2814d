// Deleting a namespace deletes all that is in it, so its contents are read live first.
import type { Cluster } from '../../kube/client/cluster.js';
import { fetchNamespacedResources } from '../../kube/discovery/api-groups.js';
import { hasCode, lacksPermission } from '../../kube/errors.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { PURPOSE_LABEL, TENANT_LABEL } from '../mapping/names.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../resources.js';
import { CREATED_BY_KUBERNETES, SETUP_PURPOSE } from './names.js';

/** The objects that keep a namespace from being deleted, each as its kind and name. */
export interface NamespaceContents {
  /** Undefined if vcsync may not list the PVCs. */
  readonly claims: readonly string[] | undefined;
  /** The tenant's other copies. */
  readonly copies: readonly string[];
  readonly foreign: readonly string[];
}

const MAX_NAMED = 3;
const CONTROLLER_LABELS = ['endpoints.kubernetes.io/managed-by', 'endpointslice.kubernetes.io/managed-by'];
const CONTROLLERS = /^endpoint-controller$|-controller\.k8s\.io$/;

function isFromKubernetes(resource: Resource, { metadata }: KubeObject): boolean {
  return (
    metadata.name === CREATED_BY_KUBERNETES[resourceName(resource)] ||
    CONTROLLER_LABELS.some((key) => CONTROLLERS.test(metadata.labels?.[key] ?? ''))
  );
}

/** Reads every resource that vcsync may list there. An object of any other resource is not noticed. */
export async function readContents(host: Cluster, tenant: string, namespace: string): Promise<NamespaceContents> {
  const resources = (await fetchNamespacedResources(host)).filter(({ plural }) => plural !== 'events');
  const listed: { resource: Resource; object: KubeObject }[] = [];
  let canListClaims = false;
  for (const resource of resources) {
    const objects = await host.list(resource, { namespace, metadataOnly: true }).catch((error: unknown) => {
      if (!lacksPermission(error) && !hasCode(error, 405)) throw error;
    });
    canListClaims ||= objects !== undefined && resourceName(resource) === PERSISTENT_VOLUME_CLAIMS.plural;
    for (const object of objects ?? []) listed.push({ resource, object });
  }
  const isOurs = ({ metadata }: KubeObject): boolean => metadata.labels?.[TENANT_LABEL] === tenant;
  const ourUids = new Set<unknown>(listed.flatMap(({ object }) => (isOurs(object) ? object.metadata.uid : [])));
  const [claims, copies, foreign]: [string[], string[], string[]] = [[], [], []];
  for (const { resource, object } of listed) {
    const { name, labels, deletionTimestamp, ownerReferences } = object.metadata;
    if (deletionTimestamp) continue;
    const text = `${resource.kind} ${name}`;
    if (resourceName(resource) === PERSISTENT_VOLUME_CLAIMS.plural) claims.push(text);
    else if (isFromKubernetes(resource, object) || labels?.[PURPOSE_LABEL] === SETUP_PURPOSE) continue;
    else if (isOurs(object)) copies.push(text);
    // The host's garbage collector deletes what a copy owns in any case.
    else if (!ownerReferences?.some(({ uid }) => ourUids.has(uid))) foreign.push(text);
  }
  return { claims: canListClaims ? claims : undefined, copies, foreign };
}

function listNames(names: readonly string[]): string {
  const more = names.length - MAX_NAMED;
  return names.slice(0, MAX_NAMED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Returns why a namespace with these contents must not be deleted, and what to do about it. */
export function whyKept({ claims, copies, foreign }: NamespaceContents): string | undefined {
  if (!claims) return 'vcsync may not list its PersistentVolumeClaims; check that it holds no data, and delete it';
  if (claims.length > 0) return `it holds ${listNames(claims)}; if the data is not needed, delete that on the host`;
  if (foreign.length > 0) return `it holds ${listNames(foreign)}, which vcsync did not create; move or delete that`;
  return copies.length > 0 ? `it still holds ${listNames(copies)}; delete that on the host` : undefined;
}
