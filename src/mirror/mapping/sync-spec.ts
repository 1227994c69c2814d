import type { FromHostConfig, ToHostConfig } from '../../config/mirror-schema.js';
import { toHostOptionsSchema } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import { nameHash } from '../../converge/names.js';
import { selectorText } from '../../kinds/label-selector.js';
import { keyOf, nameOfKey, resourceName, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';
import type { Companion, KindImport, KindSync, Translate } from '../kind.js';
import type { OperatorImport } from '../operator-imports/references.js';
import { ImportMapper, toHostMapper, type ImportMapping } from './mappers.js';
import type { NameMapper, Side, ToHostMapper } from './name-mapper.js';
import { IMPORTED_LABEL, TENANT_LABEL } from './names.js';

/** A feature that is off where the host denies its RBAC permissions. `optional-features.ts` lists them. */
export interface OptionalFeature {
  /** The resource that the feature reads on the host: in the host namespace, or cluster-wide if it has no namespace. */
  readonly resource: Resource;
  readonly verbs: readonly string[];
  /** What a user notices while the feature is off. */
  readonly whileOff: string;
}

/** One host object that is imported into many namespaces of the tenant. */
export interface EveryNamespace {
  readonly hostName: ObjectName;
  readonly copyName: string;
  readonly namespaceSelector: FromHostConfig['namespaceSelector'];
  /** The namespaces in which another mapping gives this name. */
  readonly exceptNamespaces: readonly string[];
}

/** What one `ResourceSyncer` does: which objects it reads on one side, and what it makes of them on the other. */
export interface SyncSpec {
  /**
   * The id is unique within a tenant, and is the prefix of its keys in the record. Under `toHost`, it is the resource's
   * name.
   */
  readonly id: string;
  readonly kind: KindSync;
  /** Makes the copy: the kind's `toHost`, an imported kind's `toVirtual`, or a companion's `translate`. */
  readonly translate?: Translate | undefined;
  readonly config: ToHostConfig;
  readonly mapper: NameMapper;
  readonly from: {
    readonly side: Side;
    readonly namespace?: string | undefined;
    readonly name?: string | undefined;
    readonly labelSelector?: string | undefined;
  };
  readonly to: { readonly side: Side; readonly resource: Resource };
  /** Only sources that a synced object refers to are mirrored. The caches then keep no content. */
  readonly onlyReferenced: boolean;
  /** Set if every source is a placeholder. The cluster's objects are then watched only if `reduceSource` is set. */
  readonly onlyPlaceholders?: boolean;
  /** Set if the sources are derived from one host object: one for each namespace, with the name of its copy there. */
  readonly everyNamespace?: EveryNamespace;
  /** Returns what the cache keeps of an object. An update that changes none of that causes no plan. */
  readonly reduceSource?: (source: KubeObject) => KubeObject;
  /**
   * Set if no user asked for the copies. Examples are companions, placeholder Nodes, imported Events and the setup
   * objects of a host namespace. They are listed only when they change, need no replace rule, and do not count for the
   * deletion brake.
   */
  readonly isDerived: boolean;
  /**
   * Set if the copies only show the host's state to the tenant, and no workload uses them: imported Events, placeholder
   * Nodes and placeholder volumes. The deletion brake does not hold their writes.
   */
  readonly isExemptFromBrake?: boolean;
  /** Set if the sync spec runs only where the host grants this feature's permissions. Elsewhere, `fallback` runs. */
  readonly optional?: { readonly feature: OptionalFeature; readonly fallback?: SyncSpec };
  readonly sourceVersion?: Companion['sourceVersion'];
  /** Set if the copies are Nodes whose Leases vcsync renews. */
  readonly heartbeat?: boolean;
  /** If the source is a CRD, this is its metadata on the host at the time when the sync specs were built. */
  readonly definition?: KubeObject['metadata'];
  /** The version of the CRD that the tenant had installed itself at that time, if it had one. */
  readonly ownCrdRevision?: string | undefined;
  /** Set if the sources are what an operator on the host creates. Only their metadata is watched. */
  readonly operatorImport?: OperatorImport;
  /** For a companion, the sync spec whose sources it shares. */
  readonly parent?: SyncSpec;
}

const joined = (...terms: (string | false)[]): string | undefined => terms.filter(Boolean).join(',') || undefined;

function isOnlyReferenced({ cache }: Pick<KindSync, 'cache'>, { all, selector }: ToHostConfig): boolean {
  return cache?.onlyReferenced === true && !(all ?? selector !== undefined);
}

export function importId(resource: Resource): string {
  return `fromHost:${resourceName(resource)}`;
}

export function companionId(parentId: string, purpose: string): string {
  return `${parentId}:${purpose}`;
}

function companionSyncSpec(
  parent: SyncSpec,
  parentMapper: ToHostMapper,
  { purpose, on, resource, translate, sourceVersion, ...kind }: Companion,
): SyncSpec {
  return {
    id: companionId(parent.id, purpose),
    kind: { ...kind, resource: parent.kind.resource, lifecycle: 'plain' },
    translate,
    sourceVersion,
    onlyReferenced: false,
    isDerived: true,
    isExemptFromBrake: on === 'virtual',
    config: { ...toHostOptionsSchema.parse({}), selector: parent.config.selector, prune: parent.config.prune },
    mapper: parentMapper.forCompanion({ purpose, on, resource }),
    from: parent.from,
    to: { side: on, resource },
    parent,
  };
}

/** Returns the sync spec for a kind that is mirrored to the host, followed by those of its companions. */
export function syncSpecsToHost(tenant: TenantConfig, kind: KindSync, config: ToHostConfig): SyncSpec[] {
  const { resource } = kind;
  const mapper = toHostMapper(tenant, resource, config.naming);
  const syncSpec: SyncSpec = {
    id: resourceName(resource),
    kind,
    translate: kind.toHost,
    config,
    onlyReferenced: isOnlyReferenced(kind, config),
    isDerived: false,
    mapper,
    // An imported class is skipped, because the host already has it. An imported Secret is mirrored, because a Pod
    // needs it in the host namespace.
    from: {
      side: 'virtual',
      labelSelector: joined(selectorText(config.selector), !resource.namespaced && `${IMPORTED_LABEL}!=${tenant.name}`),
    },
    to: { side: 'host', resource },
  };
  return [syncSpec, ...(kind.companions ?? []).map((companion) => companionSyncSpec(syncSpec, mapper, companion))];
}

export function mappingsOf({ mappings }: FromHostConfig): ImportMapping[] {
  const parseName = (text: string): Partial<ObjectName> =>
    text.endsWith('/*') ? { namespace: nameOfKey(text).namespace } : nameOfKey(text);
  return Object.entries(mappings).map(([from, to]) => ({ from: parseName(from), to: parseName(to) }));
}

export function syncSpecFromHost(
  tenant: TenantConfig,
  { toVirtual, ...kind }: KindImport,
  options: FromHostConfig,
  mapping: ImportMapping,
): SyncSpec {
  const { resource } = kind;
  const { from = {}, to = {} } = mapping;
  const { mappings, namespaceSelector, heartbeat, ...shared } = options;
  const config = { ...toHostOptionsSchema.parse({}), ...shared, all: shared.all ?? true };
  const mappingParts = [from.namespace, from.name, to.namespace, to.name];
  const suffix = mapping.purpose ?? (mappingParts.some(Boolean) ? nameHash(JSON.stringify(mappingParts)) : undefined);
  const isDerived = kind.lifecycle === 'appendOnly' || kind.cache?.placeholder !== undefined;
  return {
    id: importId(resource) + (suffix ? `:${suffix}` : ''),
    kind,
    translate: toVirtual,
    config,
    onlyReferenced: isOnlyReferenced(kind, config),
    isDerived,
    isExemptFromBrake: isDerived,
    mapper: new ImportMapper(tenant.name, resource, mapping),
    // The copies that any tenant has on the host are never imported.
    from: { side: 'host', ...from, labelSelector: joined(selectorText(options.selector), `!${TENANT_LABEL}`) },
    to: { side: 'virtual', resource },
  };
}

/** The key of a source in the queue and in the record. */
export const syncKeyOf = ({ id }: SyncSpec, source: ObjectName): string => `${id}/${keyOf(source)}`;
