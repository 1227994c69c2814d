// Features that need an RBAC permission which an earlier release did not ask for. Without it, the feature is off.
import type { TenantConfig } from '../config/schema.js';
import { pause } from '../kube/abort.js';
import { isAllowed, type ResourceAttributes } from '../kube/client/access-review.js';
import type { Cluster } from '../kube/client/cluster.js';
import type { Side } from './mapping/name-mapper.js';
import type { OptionalFeature, SyncSpec } from './mapping/sync-spec.js';
import { NAMESPACES, NODES, POD_METRICS, PODS, STORAGE_CLASSES } from './resources.js';

const RECHECK_MS = 30_000;
const IMPORT_VERBS = ['get', 'list', 'watch', 'create', 'patch', 'delete'];

export type { OptionalFeature };

export const NODE_FACTS: OptionalFeature = {
  resource: NODES,
  verbs: ['get', 'list', 'watch'],
  whileOff: "the tenant's nodes show no architecture, zone or version",
};

export const DEFAULT_STORAGE_CLASS: OptionalFeature = {
  resource: STORAGE_CLASSES,
  verbs: ['get', 'list', 'watch'],
  whileOff: "the tenant does not see the host's default StorageClass, so a PVC that names no class cannot grow",
};

export const METRICS_API: OptionalFeature = {
  resource: POD_METRICS,
  verbs: ['get', 'list'],
  whileOff: "kubectl top and HorizontalPodAutoscalers do not work in the tenant's cluster",
};

/** The syncer reads its host namespace, to release the owner of the Pods when the namespace is deleted. */
const NAMESPACE_STATE: OptionalFeature = {
  // A Role can grant reading the Namespace that it is in.
  resource: { ...NAMESPACES, namespaced: true },
  verbs: ['get'],
  whileOff: "the host namespace may stay Terminating when you delete it, held by the owner of the tenant's Pods",
};

/** Returns the features that a tenant has if the host grants their permissions. */
export function optionalFeaturesOf(tenant: TenantConfig, syncSpecs: readonly SyncSpec[]): OptionalFeature[] {
  const hasPods = syncSpecs.some(({ kind }) => kind.resource === PODS);
  return [
    ...syncSpecs.flatMap(({ optional }) => optional?.feature ?? []),
    ...(hasPods ? [NAMESPACE_STATE] : []),
    ...(tenant.gateway && hasPods ? [METRICS_API] : []),
  ];
}

export function permissionsOfFeature(tenant: TenantConfig, { resource, verbs }: OptionalFeature): ResourceAttributes[] {
  const namespace = resource.namespaced ? tenant.hostNamespace : undefined;
  return verbs.map((verb) => ({ verb, group: resource.group, resource: resource.plural, namespace }));
}

export async function isGranted(host: Cluster, tenant: TenantConfig, feature: OptionalFeature): Promise<boolean> {
  const reviews = permissionsOfFeature(tenant, feature).map(async (permission) => isAllowed(host, permission));
  return (await Promise.all(reviews)).every(Boolean);
}

/** An import with no fallback is new to the tenant's cluster too, where the syncer may have narrow permissions. */
async function mayImport(virtual: Cluster, { to: { resource }, optional }: SyncSpec): Promise<boolean> {
  if (optional?.fallback) return true;
  const reviews = IMPORT_VERBS.map(async (verb) =>
    isAllowed(virtual, { verb, group: resource.group, resource: resource.plural }),
  );
  return (await Promise.all(reviews)).every(Boolean);
}

/** Leaves out each sync spec whose optional feature lacks a permission, or puts its fallback in its place. */
export async function grantedSyncSpecs(
  { host, virtual }: Record<Side, Cluster>,
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
): Promise<SyncSpec[]> {
  const granted = syncSpecs.map(async (syncSpec) => {
    const { optional } = syncSpec;
    if (!optional) return syncSpec;
    const canRun = (await isGranted(host, tenant, optional.feature)) && (await mayImport(virtual, syncSpec));
    return canRun ? syncSpec : optional.fallback;
  });
  return (await Promise.all(granted)).filter((syncSpec) => syncSpec !== undefined);
}

export interface Grants {
  readonly configured: readonly SyncSpec[];
  /** What `grantedSyncSpecs` returned for them. */
  readonly granted: readonly SyncSpec[];
}

/** Resolves when the feature of a sync spec has been granted or revoked, or when the signal aborts. */
export async function waitForGrantChange(
  clusters: Record<Side, Cluster>,
  tenant: TenantConfig,
  { configured, granted }: Grants,
  { onError, signal }: { onError: (error: unknown) => void; signal: AbortSignal },
): Promise<void> {
  for (;;) {
    await pause(RECHECK_MS, signal).catch(() => undefined);
    if (signal.aborted) return;
    try {
      const now = await grantedSyncSpecs(clusters, tenant, configured);
      if (now.length !== granted.length || now.some((syncSpec) => !granted.includes(syncSpec))) return;
    } catch (error) {
      onError(error);
    }
  }
}
