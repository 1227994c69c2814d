import type { KubeObject } from '../../kube/object.js';
import { hasEnded } from '../../mirror/kinds/pods/state.js';
import { NAME_MARK, NAMESPACE_MARK } from '../../mirror/mapping/names.js';
import { listPodCopies } from '../../mirror/pod-copies.js';
import type { Release } from '../release.js';
import { readTenant } from './copies.js';

/** What a sleep would do to the tenant's Pods. Each name is `NAMESPACE/NAME` in the tenant's cluster. */
export interface SleepImpact {
  /** How many Pods would be deleted from the host. */
  readonly podCount: number;
  /** The Pods that have not finished and have no controller. Nothing creates them again. */
  readonly lostPods: readonly string[];
  /** The Jobs that have an unfinished Pod. Each gets a new Pod when the tenant wakes. */
  readonly interruptedJobs: readonly string[];
}

/** The copy's owner is a controller only while the tenant's Pod has one. A copy without an owner counts as lost. */
const hasController = ({ metadata }: KubeObject): boolean =>
  metadata.ownerReferences?.some(({ controller }) => controller === true) ?? false;

function inTenant({ metadata }: KubeObject, name: string | undefined): string[] {
  return name === undefined ? [] : [`${metadata.annotations?.[NAMESPACE_MARK] ?? ''}/${name}`];
}

function impactOn(copies: readonly KubeObject[]): SleepImpact {
  const present = copies.filter(({ metadata }) => !metadata.deletionTimestamp);
  const unfinished = present.filter((copy) => !hasEnded(copy));
  const lost = unfinished
    .filter((copy) => !hasController(copy))
    .flatMap((copy) => inTenant(copy, copy.metadata.annotations?.[NAME_MARK]));
  const jobs = unfinished
    .filter(hasController)
    .flatMap((copy) => inTenant(copy, copy.metadata.labels?.['batch.kubernetes.io/job-name']));
  return { podCount: present.length, lostPods: lost.sort(), interruptedJobs: [...new Set(jobs)].sort() };
}

/** Reads only the host, and changes nothing. */
export async function previewSleep(release: Release): Promise<SleepImpact> {
  return impactOn(await listPodCopies(release.host, await readTenant(release)));
}
