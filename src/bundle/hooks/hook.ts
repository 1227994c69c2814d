import { textAt } from '../../json/value.js';
import { factsOf } from '../../kinds/catalog.js';
import type { Readiness } from '../../kinds/facts.js';
import { isConditionTrue, pending, READY, withDetail } from '../../kinds/readiness.js';
import { whyPodIsNotRunning } from '../../kinds/pod.js';
import { NAMESPACES } from '../../kube/namespaces.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { isCrd, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { annotationList } from '../manifest/helm-hook.js';

type DeletePolicy = 'before-hook-creation' | 'hook-succeeded' | 'hook-failed';

/** The order in which Helm installs kinds. Any other kind comes after these, in alphabetical order. */
const KIND_ORDER = `PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget
  ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition
  ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment
  HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService`.split(/\s+/);

/** Helm gives the weight 0 to a hook whose annotation is not a whole number. */
function weightOf({ object }: ResolvedManifest): number {
  const text = textAt(object, 'metadata', 'annotations', 'helm.sh/hook-weight') ?? '';
  return /^[+-]?\d+$/.test(text) ? Number(text) : 0;
}

function kindRankOf({ resource }: ResolvedManifest): number {
  return KIND_ORDER.includes(resource.kind) ? KIND_ORDER.indexOf(resource.kind) : KIND_ORDER.length;
}

const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Sorts hooks by weight, then by kind, and then by name. */
export function inHookOrder(hooks: readonly ResolvedManifest[]): ResolvedManifest[] {
  return hooks.toSorted(
    (a, b) =>
      weightOf(a) - weightOf(b) ||
      kindRankOf(a) - kindRankOf(b) ||
      compareText(a.resource.kind, b.resource.kind) ||
      compareText(a.name.name, b.name.name),
  );
}

/** Whether a hook of this kind is waited for. Any other hook is done as soon as it is written. */
export function runsToCompletion(resource: Resource): boolean {
  return ['jobs.batch', 'pods'].includes(resourceName(resource));
}

/** Deleting a Namespace, a CRD or a volume would also delete what it holds, so no delete policy applies to them. */
export function isDeletable({ resource, object }: ResolvedManifest): boolean {
  return !isCrd(object) && resourceName(resource) !== NAMESPACES.plural && !factsOf(resource).holdsData;
}

export function hasDeletePolicy(hook: ResolvedManifest, policy: DeletePolicy): boolean {
  const listed = annotationList(hook.object, 'helm.sh/hook-delete-policy');
  return isDeletable(hook) && (listed.length > 0 ? listed : ['before-hook-creation']).includes(policy);
}

/** Whether a Job or a Pod has ended, and how. Unlike for readiness, a running Pod or a suspended Job is not done. */
export function completionOf(live: KubeObject): Readiness {
  const isJob = live.kind === 'Job';
  if (isJob ? isConditionTrue(live, 'Complete') : textAt(live, 'status', 'phase') === 'Succeeded') return READY;
  const readiness = factsOf({ group: isJob ? 'batch' : '', kind: live.kind }).readiness?.(live);
  if (readiness?.is === 'failed') return readiness;
  return pending(withDetail(`the ${live.kind} has not finished`, isJob ? undefined : whyPodIsNotRunning(live)));
}
