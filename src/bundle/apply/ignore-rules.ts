import { FieldOwnership } from '../../compare/ownership.js';
import type { IgnoreFieldsConfig } from '../../config/bundle-schema.js';
import { matchesGlob } from '../../converge/replace/rules.js';
import type { FieldPath } from '../../json/path.js';
import { at, textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { ResolvedManifest } from './resolve-manifests.js';

/** The changes by other writers that a bundle does not revert. */
export interface IgnoreRules {
  readonly ignoreFields: readonly IgnoreFieldsConfig[];
  /** Whether `spec.replicas` is reverted even if an autoscaler controls it. `apply` sets this. */
  readonly enforcesReplicas?: boolean;
  /** Whether the object, if someone deleted it, is only reported and not created again. */
  readonly staysDeleted: (manifest: ResolvedManifest) => boolean;
}

const REPLICAS = ['spec', 'replicas'];
const AUTOSCALERS = ['HorizontalPodAutoscaler', 'ScaledObject'];

export function setsReplicas({ object }: ResolvedManifest): boolean {
  return at(object, ...REPLICAS) !== undefined;
}

/** `kubectl scale` uses the scale subresource too, but it counts as a manual edit and not as an autoscaler. */
function isAutoscaled(referrers: readonly ResolvedManifest[], live: KubeObject | undefined): boolean {
  const programs = live?.metadata.managedFields?.filter((entry) => !textAt(entry, 'manager')?.startsWith('kubectl'));
  return (
    referrers.some(({ resource }) => AUTOSCALERS.includes(resource.kind)) ||
    new FieldOwnership(programs).isScaled(REPLICAS)
  );
}

function matches(entry: IgnoreFieldsConfig, { resource, name }: ResolvedManifest): boolean {
  return (
    (['group', 'kind'] as const).every((key) => (entry[key] ?? resource[key]) === resource[key]) &&
    (['name', 'namespace'] as const).every((key) => matchesGlob(entry[key], name[key]))
  );
}

/** Returns the indexes of the `ignoreFields` entries that match no manifest. */
export function unmatchedIgnoreFields(
  ignoreFields: readonly IgnoreFieldsConfig[],
  manifests: readonly ResolvedManifest[],
): number[] {
  return ignoreFields.flatMap((entry, index) =>
    manifests.some((manifest) => matches(entry, manifest)) ? [] : [index],
  );
}

export function configuredIgnoredFields(ignoreRules: IgnoreRules | undefined, manifest: ResolvedManifest): FieldPath[] {
  return (ignoreRules?.ignoreFields ?? []).filter((entry) => matches(entry, manifest)).flatMap(({ fields }) => fields);
}

/** Returns the fields that are set when the object is created, and are never compared afterwards. */
export function ignoredFieldsOf(
  ignoreRules: IgnoreRules,
  manifest: ResolvedManifest,
  referrers: readonly ResolvedManifest[],
  live: KubeObject | undefined,
): FieldPath[] {
  const scaled =
    !ignoreRules.enforcesReplicas && setsReplicas(manifest) && isAutoscaled(referrers, live) ? [REPLICAS] : [];
  return [...configuredIgnoredFields(ignoreRules, manifest), ...scaled];
}
