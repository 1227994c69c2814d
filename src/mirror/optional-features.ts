// Features that need an RBAC permission which an earlier release did not ask for. Without it, the feature is off.
import type { TenantConfig } from '../config/schema.js';
import { pause } from '../kube/abort.js';
import { isAllowed, type ResourceAttributes } from '../kube/client/access-review.js';
import type { Cluster } from '../kube/client/cluster.js';
import type { OptionalFeature, SyncSpec } from './mapping/sync-spec.js';
import { NODES, POD_METRICS, PODS, STORAGE_CLASSES } from './resources.js';

const RECHECK_MS = 30_000;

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

/** Returns the features that a tenant has if the host grants their permissions. */
export function optionalFeaturesOf(tenant: TenantConfig, syncSpecs: readonly SyncSpec[]): OptionalFeature[] {
  const hasPods = syncSpecs.some(({ kind }) => kind.resource === PODS);
  return [
    ...syncSpecs.flatMap(({ optional }) => optional?.feature ?? []),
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

/** Leaves out each sync spec whose optional feature the host does not grant, or puts its fallback in its place. */
export async function grantedSyncSpecs(
  host: Cluster,
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
): Promise<SyncSpec[]> {
  const granted = syncSpecs.map(async (syncSpec) => {
    const { optional } = syncSpec;
    return !optional || (await isGranted(host, tenant, optional.feature)) ? syncSpec : optional.fallback;
  });
  return (await Promise.all(granted)).filter((syncSpec) => syncSpec !== undefined);
}

export interface Grants {
  readonly configured: readonly SyncSpec[];
  /** What `grantedSyncSpecs` returned for them. */
  readonly granted: readonly SyncSpec[];
}

/** Resolves when the host has granted or revoked the feature of a sync spec, or when the signal aborts. */
export async function waitForGrantChange(
  host: Cluster,
  tenant: TenantConfig,
  { configured, granted }: Grants,
  { onError, signal }: { onError: (error: unknown) => void; signal: AbortSignal },
): Promise<void> {
  for (;;) {
    await pause(RECHECK_MS, signal).catch(() => undefined);
    if (signal.aborted) return;
    try {
      const now = await grantedSyncSpecs(host, tenant, configured);
      if (now.length !== granted.length || now.some((syncSpec) => !granted.includes(syncSpec))) return;
    } catch (error) {
      onError(error);
    }
  }
}
