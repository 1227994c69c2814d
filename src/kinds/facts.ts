import type { Strategy } from '../config/schema.js';
import { parsePath, parsePaths, within, type FieldPath } from '../json/path.js';
import type { JsonObject } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import type { Inquiry } from './inquiry.js';

/** What the schema does not say about a kind. Every fact is optional: a kind with none works too. */
export interface KindFacts {
  readonly group: string;
  readonly kind: string;
  readonly clusterScoped?: boolean;
  readonly immutable?: readonly ImmutableRow[];
  /** Fields that admission freezes, which it says with a 403 and not a 422. */
  readonly frozenByAdmission?: (live: KubeObject) => Inquiry<readonly FieldPath[]>;
  /** Fields that an update cannot drop: the server takes it and keeps them, though a create would not set them so. */
  readonly undroppable?: (live: KubeObject) => readonly FieldPath[];
  /** Deleting one destroys data. */
  readonly holdsData?: boolean;
  /** Values that are never shown, and whose digests are keyed. */
  readonly secretFields?: readonly FieldPath[];
  /** Rewrites a manifest as the server would store it, where the schema cannot tell how. */
  readonly prepare?: (manifest: KubeObject) => KubeObject;
  /** Top-level fields that can also be set through another field. */
  readonly aliases?: Readonly<Record<string, string>>;
  /** 253 unless given. */
  readonly maxNameLength?: number;
  /** The strategies that cannot work, each with the reason. */
  readonly unsuited?: Partial<Record<Strategy, string>>;
  /** The strategy that a blocked object's report suggests. `recreate` unless given. */
  readonly gentlestStrategy?: Strategy;
  /** Fields that the replacement gets as a patch would have left them, with what other writers put there. */
  readonly carriedOver?: (strategy: Strategy) => readonly FieldPath[];
  /** Nothing belongs to an object of this kind, so `orphan` has nothing to keep. */
  readonly ownsNothing?: boolean;
  /** The fields whose change may make the replacement take more of a quota than the live object does. */
  readonly quotaFields?: (wanted: KubeObject, live: KubeObject) => readonly FieldPath[];
  /** The replacement less what only the live object's existence would make a dry run refuse. */
  readonly besideLive?: (wanted: KubeObject, live: KubeObject) => KubeObject;
  readonly readiness?: (live: KubeObject) => Readiness;
  /** What a change does beyond the object itself, for a plan. */
  readonly patchConsequences?: (fields: readonly FieldPath[]) => readonly string[];
  /** Whether a replace is safe beyond what a dry run shows, and what it will do. */
  readonly assess?: (swap: Swap) => Inquiry<Assessment>;
  /** The next thing to do before a replaced object may be deleted. */
  readonly release?: (old: KubeObject) => Inquiry<MigrationStep | undefined>;
  /** The next thing to do before a replace under the same name is complete. */
  readonly settle?: (successor: KubeObject, course: Course) => Inquiry<MigrationStep | undefined>;
}

export interface ImmutableRow {
  readonly path: FieldPath;
  readonly except: readonly FieldPath[];
  /** Whether the row holds for an update from `live` to `next`. */
  readonly when: (live: KubeObject, next: KubeObject) => boolean;
}

/**
 * `failed` will never be ready. `idle` is not ready, by design, until someone acts, like a paused Deployment: a wait
 * skips it, but it cannot take over from an object that it replaces.
 */
export type Readiness =
  { readonly is: 'ready' } | { readonly is: 'pending' | 'idle' | 'failed'; readonly reason: string };

export interface Consent {
  readonly strategy: Strategy;
  readonly allowDataLoss: boolean;
  readonly allowEmptyVolumes: boolean;
  readonly allowPodRestart: boolean;
}

export interface Swap {
  readonly wanted: KubeObject;
  readonly live: KubeObject;
  readonly consent: Consent;
}

export type Assessment =
  { readonly refusal: string } | { readonly consequences: readonly string[]; readonly restartsPods?: boolean };

/** What was settled on when a replace began. */
export interface Course {
  readonly strategy: Strategy;
  readonly restartsPods: boolean;
}

/** One step around a replace. Each follows from the cluster's state alone, so a crash loses nothing. */
export type MigrationStep =
  | { readonly do: 'patch'; readonly object: KubeObject; readonly patch: JsonObject }
  | { readonly do: 'delete'; readonly object: KubeObject }
  | { readonly do: 'wait'; readonly reason: string };

export function frozen(path: string, options: { except?: string[]; when?: ImmutableRow['when'] } = {}): ImmutableRow {
  return { path: parsePath(path), except: parsePaths(...(options.except ?? [])), when: options.when ?? (() => true) };
}

export function isCoveredBy(row: Pick<ImmutableRow, 'path' | 'except'>, field: FieldPath): boolean {
  return within(field, row.path) && !row.except.some((mutable) => within(field, mutable));
}

export function alwaysFrozen(...paths: string[]): ImmutableRow[] {
  return paths.map((path) => frozen(path));
}
