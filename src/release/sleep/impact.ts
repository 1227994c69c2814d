import type { KubeObject } from '../../kube/object.js';
import { hasEnded } from '../../mirror/kinds/pods/state.js';
import type { TenantOnHost } from '../../mirror/mapping/mappers.js';
import { NAME_MARK, NAMESPACE_MARK } from '../../mirror/mapping/names.js';
import { listPodCopies } from '../../mirror/pod-copies.js';
import { refersToPodOwner } from '../../mirror/pod-owner/secret.js';
import type { Release } from '../release.js';
import { readTenant } from './copies.js';

/** What a sleep would do to the tenant's Pods. Each name is `NAMESPACE/NAME` in the tenant's cluster. */
export interface SleepImpact {
  /** How many Pods would be deleted from the host. */
  readonly podCount: number;
  /** The Pods that have not finished and have no controller. Nothing creates them again. */
  readonly lostPods: readonly string[];
  /** The Jobs that have an unfinished Pod. Each gets a new Pod on waking, unless that Pod succeeds as it stops. */
  readonly interruptedJobs: readonly string[];
}

/**
 * Whether the tenant's Pod has a controller. The syncer shows that by setting `controller` in its own owner reference
 * on the copy. Without that reference the answer is unknown, and the Pod counts as lost.
 */
function hasController({ metadata }: KubeObject, tenant: TenantOnHost): boolean {
  const reference = metadata.ownerReferences?.find(({ controller }) => controller === true);
  const owningNamespace = tenant.hostNamespaces ? metadata.namespace : undefined;
  return reference !== undefined && refersToPodOwner(reference, tenant, owningNamespace);
}

/** Returns `NAMESPACE/NAME` with the Pod's namespace in the tenant's cluster, or nothing if there is no name. */
function qualifiedName({ metadata }: KubeObject, name: string | undefined): string[] {
  return name === undefined ? [] : [`${metadata.annotations?.[NAMESPACE_MARK] ?? ''}/${name}`];
}

function impactOn(copies: readonly KubeObject[], tenant: TenantOnHost): SleepImpact {
  const present = copies.filter(({ metadata }) => !metadata.deletionTimestamp);
  const unfinished = present.filter((copy) => !hasEnded(copy));
  const lost = unfinished
    .filter((copy) => !hasController(copy, tenant))
    .flatMap((copy) => qualifiedName(copy, copy.metadata.annotations?.[NAME_MARK]));
  const jobs = unfinished
    .filter((copy) => hasController(copy, tenant))
    .flatMap((copy) => qualifiedName(copy, copy.metadata.labels?.['batch.kubernetes.io/job-name']));
  return { podCount: present.length, lostPods: lost.sort(), interruptedJobs: [...new Set(jobs)].sort() };
}

/** Reads only the host, and changes nothing. */
export async function previewSleep(release: Release, knownTenant?: TenantOnHost): Promise<SleepImpact> {
  const tenant = knownTenant ?? (await readTenant(release));
  return impactOn(await listPodCopies(release.host, tenant), tenant);
}
