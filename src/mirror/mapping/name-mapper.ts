import type { Owner } from '../../converge/target.js';
import type { Json, JsonObject } from '../../json/value.js';
import type { KubeObject, ObjectName, Resource, StringMap } from '../../kube/object.js';

export type Side = 'host' | 'virtual';

/** The namespaces of the source's cluster in which a selector applies. They are given by name or by label. */
export type SelectedNamespaces = { readonly names: readonly string[] } | { readonly selector: Json };

/** The labels and annotations by which a copy names its tenant and its source. */
export interface Marks {
  readonly labels: StringMap;
  readonly annotations: StringMap;
}

/** Where the copies of a companion go. See `Companion`. */
export interface CompanionPlacement {
  readonly purpose: string;
  readonly on: Side;
  readonly resource: Resource;
}

/**
 * Maps the names, namespaces and selectors of one tenant's objects of one resource between the two clusters, and
 * decides which source a live object belongs to. The implementations are in `mappers.ts`, here and in
 * `host-namespaces/`.
 */
export interface NameMapper {
  readonly tenant: string;
  /** The namespace that holds all the copies. Undefined if they are cluster-scoped, or can be in any namespace. */
  readonly copyNamespace: string | undefined;
  /** Whether each copy has the name of its source. */
  readonly keepsNames: boolean;
  /** Whether each copy's name contains a hash of its source, so that another object is unlikely to have that name. */
  readonly hasUniqueNames: boolean;
  /** A label selector for all the copies. It can also match objects that only look like copies, so check `sourceOf`. */
  readonly copySelector: string;
  /** A label selector for the copies of all tenants, so that the tenants can share one watch. */
  readonly allTenantsSelector: string;
  /**
   * A label selector for the host namespaces of the copies, if there are several. Wherever Kubernetes applies a selector
   * to one namespace by default, a translated selector needs this one beside it to reach the others.
   */
  readonly namespaceSelector: JsonObject | undefined;

  /** Returns the namespace and name for a source's copy. A `create-first` replace can later give it another name. */
  copyOf(source: ObjectName): ObjectName;
  /** Returns the namespace and name of a copy's source. Undefined unless the marks agree with the copy's own name. */
  sourceOf(copy: KubeObject): ObjectName | undefined;

  /** Returns a label selector that matches exactly the copies of what `selector` matches in those namespaces. */
  translateSelector(selector: Json | undefined, namespaces: SelectedNamespaces): JsonObject;
  /** Like `translateSelector`, for a selector that is a plain map of labels, as in a Service. */
  translateLabelMap(labels: Json, namespace: string): Json;
  /**
   * Returns the labels that a copy needs so that a translated selector can match the labels of its source's namespace.
   */
  translateNamespaceLabels(labels: StringMap | undefined): StringMap;

  marks(source: KubeObject): Marks;
  /** Says whether a live object is this source's copy. If `uid` is undefined, any source of that name counts. */
  ownerOf(live: KubeObject, source: ObjectName, uid: string | undefined): Owner;
  /**
   * Returns the host namespace that a cluster-scoped copy was made for, unless that is this tenant's own. Another
   * config can use the same tenant name with another host namespace.
   */
  otherHostNamespaceOf(copy: KubeObject): string | undefined;
}

/** A `NameMapper` from the tenant's cluster to the host. Only the sources of such a mapper can have companions. */
export interface ToHostMapper extends NameMapper {
  forCompanion(companion: CompanionPlacement): NameMapper;
}
