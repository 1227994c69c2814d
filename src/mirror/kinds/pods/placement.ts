// The changes to a Pod's tolerations and choice of nodes that Kubernetes allows after the Pod is created.
import { nameHash } from '../../../converge/names.js';
import { stableJson } from '../../../json/text.js';
import {
  at,
  entries,
  equal,
  listAt,
  objectAt,
  textAt,
  withKey,
  withValueAt,
  type Json,
  type JsonObject,
} from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { isDefaultToleration, isTolerationAllowed } from './tolerations.js';

/**
 * An annotation on the copy, with a digest of the `tolerationSeconds` and the preferred node affinity last sent. What the
 * host's admission did to these is thus kept until the tenant changes them. A Pod with only the defaults has none.
 */
export const PLACEMENT_DIGEST_ANNOTATION = 'vcsync.io/placement-digest';

const PREFERRED = 'preferredDuringSchedulingIgnoredDuringExecution';

const secondsOf = (toleration: Json | undefined): Json | undefined => at(toleration, 'tolerationSeconds');

const isSameToleration = (a: Json, b: Json): boolean =>
  ['key', 'value', 'effect'].every((key) => at(a, key) === at(b, key));

export function placementDigest(pod: KubeObject): string | undefined {
  const tolerations = listAt(pod, 'spec', 'tolerations').filter(
    (toleration) => secondsOf(toleration) !== undefined && !isDefaultToleration(toleration),
  );
  const preferred = listAt(pod, 'spec', 'affinity', 'nodeAffinity', PREFERRED);
  return tolerations.length + preferred.length > 0 ? nameHash(stableJson([tolerations, preferred])) : undefined;
}

/** Gives the copy's tolerations the `tolerationSeconds` of the tenant's. A forced toleration stays as it is. */
function withTenantSeconds(onHost: readonly Json[], wanted: readonly Json[], { tenant }: SyncContext): Json[] {
  return onHost.map((toleration) => {
    const seconds = wanted.filter((other) => isSameToleration(toleration, other)).map(secondsOf);
    const isForced = tenant.isolation.force.tolerations.some((forced) => equal(forced, toleration));
    return isForced || seconds.length === 0 || seconds.includes(secondsOf(toleration))
      ? toleration
      : withKey(objectAt(toleration), 'tolerationSeconds', seconds[0]);
  });
}

function withoutPreferredNodes(spec: JsonObject): JsonObject {
  if (at(spec, 'affinity', 'nodeAffinity', PREFERRED) === undefined) return spec;
  const unlessEmpty = (object: JsonObject): JsonObject | undefined => (entries(object).length > 0 ? object : undefined);
  const nodeAffinity = unlessEmpty(withKey(objectAt(spec, 'affinity', 'nodeAffinity'), PREFERRED, undefined));
  return withKey(spec, 'affinity', unlessEmpty(withKey(objectAt(spec, 'affinity'), 'nodeAffinity', nodeAffinity)));
}

function withTenantNodes(spec: JsonObject, source: KubeObject, isEdited: boolean): JsonObject {
  const nodeSelector = { ...objectAt(source, 'spec', 'nodeSelector'), ...objectAt(spec, 'nodeSelector') };
  const selecting = entries(nodeSelector).length > 0 ? { ...spec, nodeSelector } : spec;
  const nodeAffinity = at(source, 'spec', 'affinity', 'nodeAffinity');
  if (nodeAffinity) return withValueAt(selecting, ['affinity', 'nodeAffinity'], nodeAffinity);
  return isEdited ? withoutPreferredNodes(selecting) : selecting;
}

/**
 * Updates a copy's scheduling fields. Kubernetes allows adding tolerations and changing their `tolerationSeconds`.
 * While the Pod has a scheduling gate, it also allows narrowing the choice of nodes and changing the preferred ones.
 */
export function narrowPlacement(context: SyncContext, copy: KubeObject): Write {
  const [noted, digest] = [
    textAt(copy.metadata.annotations, PLACEMENT_DIGEST_ANNOTATION),
    placementDigest(context.source),
  ];
  const isEdited = noted !== digest;
  const source = context.withPatches(context.source);
  const wanted = listAt(source, 'spec', 'tolerations').filter(isTolerationAllowed(context));
  const onHost = listAt(copy, 'spec', 'tolerations');
  const tolerations = [
    ...(isEdited ? withTenantSeconds(onHost, wanted, context) : onHost),
    ...wanted.filter((toleration) => !onHost.some((other) => isSameToleration(toleration, other))),
  ];
  const tolerating = { ...objectAt(copy, 'spec'), ...(tolerations.length > 0 && { tolerations }) };
  // Under `scheduling: tenant`, a gate is the host's own, and the copy must keep the node that the tenant chose.
  const isGated = listAt(copy, 'spec', 'schedulingGates').length > 0 && context.tenant.scheduling === 'host';
  const spec = isGated ? withTenantNodes(tolerating, source, isEdited) : tolerating;
  // A copy from an earlier release has no digest, and gets none while its spec needs no change.
  const next =
    noted === undefined && equal(spec, copy.spec)
      ? copy
      : withValueAt({ ...copy, spec }, ['metadata', 'annotations', PLACEMENT_DIGEST_ANNOTATION], digest);
  return { on: 'copy', label: 'its placement', do: 'update', object: copy, next };
}
