import type { ReplaceStrategy } from '../config/schema.js';
import { parsePath, parsePaths, within, type FieldPath } from '../json/path.js';
import type { JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { Inquiry } from './inquiry.js';

/** What vcsync knows about a kind beyond its OpenAPI schema. Every fact is optional, and a kind needs none to work. */
export interface KindFacts {
  readonly group: string;
  readonly kind: string;
  readonly clusterScoped?: boolean;
  readonly immutable?: readonly ImmutableFieldRule[];
  /** `immutable` is complete for every version of Kubernetes, so no dry run can find another such field. */
  readonly listsAllImmutableFields?: boolean;
  /** Fields that an admission plugin makes immutable. The server rejects a change to them with 403 instead of 422. */
  readonly immutableByAdmission?: (live: KubeObject) => Inquiry<readonly FieldPath[]>;
  /**
   * Fields that an update cannot remove. The server accepts the update, but keeps a value that a create would not set.
   */
  readonly unremovableFields?: (live: KubeObject) => readonly FieldPath[];
  /** Deleting an object of this kind destroys data. */
  readonly holdsData?: boolean;
  /** Fields whose values are never shown, and whose digests use an HMAC key. */
  readonly secretFields?: readonly FieldPath[];
  /** Converts a manifest to the form that the server stores, for conversions that the schema does not describe. */
  readonly toStoredForm?: (manifest: KubeObject) => KubeObject;
  /** Top-level fields that can also be set through another field. */
  readonly aliases?: Readonly<Record<string, string>>;
  /** The longest valid name. The default is 253. */
  readonly maxNameLength?: number;
  /** The replace strategies that cannot work for this kind, each with the reason. */
  readonly unsupportedStrategies?: Partial<Record<ReplaceStrategy, string>>;
  /** The replace strategy to suggest when an object is blocked. The default is `recreate`. */
  readonly suggestedStrategy?: ReplaceStrategy;
  /** Fields in which the replacement keeps what other managers wrote to the live object, as a patch would. */
  readonly preservedFields?: (strategy: ReplaceStrategy) => readonly FieldPath[];
  /**
   * Fields that the server or a controller set for this one object, and that a copy of it must therefore not have.
   * `next` is the live object with the wanted changes.
   */
  readonly instanceFields?: (next: KubeObject, live: KubeObject) => readonly (readonly string[])[];
  /** An object of this kind owns no other objects, so the `orphan` strategy has nothing to keep. */
  readonly hasNoDependents?: boolean;
  /** Fields whose change may make the replacement use more of a ResourceQuota than the live object does. */
  readonly quotaFields?: (wanted: KubeObject, live: KubeObject) => readonly FieldPath[];
  /** Returns the replacement without the values that would fail a dry run only because the live object still exists. */
  readonly forDryRunCreate?: (wanted: KubeObject, live: KubeObject) => KubeObject;
  readonly readiness?: (live: KubeObject) => Readiness;
  /** For an object that is not ready: what has gone wrong, if it is not just starting. It may still recover. */
  readonly fault?: (live: KubeObject) => string | undefined;
  /** Describes the side effects of patching these fields, for display in a plan. */
  readonly patchConsequences?: (fields: readonly FieldPath[]) => readonly string[];
  /** Checks what a dry run cannot: refuses an unsafe replace, or describes its consequences. */
  readonly assessReplace?: (request: ReplaceRequest) => Inquiry<ReplaceAssessment>;
  /** Returns the next step that must happen before the old object is deleted, or undefined if none is left. */
  readonly stepBeforeDelete?: (old: KubeObject) => Inquiry<MigrationStep | undefined>;
  /** Returns the next step after the replacement was created under the same name, or undefined if none is left. */
  readonly stepAfterCreate?: (successor: KubeObject, started: StartedReplace) => Inquiry<MigrationStep | undefined>;
}

export interface ImmutableFieldRule {
  readonly path: FieldPath;
  readonly except: readonly FieldPath[];
  /** Whether the field is immutable in an update from `live` to `next`. */
  readonly when: (live: KubeObject, next: KubeObject) => boolean;
}

/**
 * A `failed` object will never be ready. An `idle` object, such as a paused Deployment, is intentionally not ready
 * until someone acts. A wait skips an idle object, but that object cannot take over from one that it replaces.
 */
export type Readiness =
  { readonly is: 'ready' } | { readonly is: 'pending' | 'idle' | 'failed'; readonly reason: string };

/** The strategy of the matching replace rule, and the risks that the rule accepts. */
export interface ReplaceOptions {
  readonly strategy: ReplaceStrategy;
  readonly allowDataLoss: boolean;
  readonly allowEmptyVolumes: boolean;
  readonly allowPodRestart: boolean;
}

/** A replace that is being considered. */
export interface ReplaceRequest {
  readonly wanted: KubeObject;
  readonly live: KubeObject;
  readonly options: ReplaceOptions;
}

export type ReplaceAssessment =
  { readonly refusal: string } | { readonly consequences: readonly string[]; readonly restartsPods?: boolean };

/** What was decided when a replace started. */
export interface StartedReplace {
  readonly strategy: ReplaceStrategy;
  readonly restartsPods: boolean;
}

/** One step before or after a replace. Each step is derived from cluster state alone, so it survives a crash. */
export type MigrationStep =
  | {
      readonly do: 'patch';
      readonly object: KubeObject;
      readonly patch: JsonObject;
      readonly fieldManager?: string | undefined;
    }
  | { readonly do: 'delete'; readonly object: KubeObject }
  | { readonly do: 'wait'; readonly reason: string };

export function immutableField(
  path: string,
  options: { except?: string[]; when?: ImmutableFieldRule['when'] } = {},
): ImmutableFieldRule {
  return { path: parsePath(path), except: parsePaths(...(options.except ?? [])), when: options.when ?? (() => true) };
}

export function isCoveredBy(rule: Pick<ImmutableFieldRule, 'path' | 'except'>, field: FieldPath): boolean {
  return within(field, rule.path) && !rule.except.some((mutable) => within(field, mutable));
}

export function alwaysImmutable(...paths: string[]): ImmutableFieldRule[] {
  return paths.map((path) => immutableField(path));
}
