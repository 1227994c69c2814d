import type { TenantConfig } from '../../config/schema.js';
import { BLOCKING_STATES } from '../../converge/decide/problems.js';
import type { RecordStore } from '../../converge/record/store.js';
import type { Informer, ObjectStore } from '../../kube/informer/informer.js';
import {
  groupOf,
  isGone,
  keyOf,
  resourceName,
  type KubeObject,
  type ObjectName,
  type Resource,
} from '../../kube/object.js';
import type { NameMapper } from '../mapping/name-mapper.js';
import { translatedName, UID_MARK } from '../mapping/names.js';
import { companionId, importId } from '../mapping/sync-spec.js';
import { withReferences } from '../mapping/translate.js';
import { NAMESPACES, PODS } from '../resources.js';
import type { CacheReader, Counterpart, Refer } from '../sync-context.js';
import { dependencyOn } from './dependencies.js';
import type { ResourceSyncer } from './resource-syncer.js';
import type { ResourceSyncers } from './resource-syncers.js';

export interface CacheReaderOptions {
  readonly tenant: TenantConfig;
  readonly syncers: ResourceSyncers;
  readonly record: RecordStore;
  /** The object that is being planned. */
  readonly syncer: ResourceSyncer;
  readonly name: ObjectName;
  /** Whether a replace rule can give a copy another name. */
  readonly canRename: boolean;
  readonly onUnsynced: (reason: string) => void;
}

/** Reads the informers' caches for one object, and registers each lookup as a dependency of that object. */
export class InformerCacheReader implements CacheReader {
  private readonly key: string;
  private lastDependency: string | undefined;

  constructor(private readonly options: CacheReaderOptions) {
    this.key = options.syncer.keyOf(options.name);
  }

  /**
   * If the resource is not mirrored, or the host namespace is not the tenant's, this returns a name that no host object
   * has, so the reference reaches nothing.
   */
  readonly refer: Refer = (resource, name) => {
    const { syncers, tenant, canRename } = this.options;
    const syncer = syncers.get(resourceName(resource));
    if (!syncer || (syncer.perNamespace && !this.isMappedToUs(name))) {
      const namespace = resource.namespaced ? (this.ownHostNamespace ?? tenant.hostNamespace) : undefined;
      return { namespace, name: translatedName(tenant.name, name) };
    }
    if (canRename) this.dependOn(syncer.keyOf(name));
    return syncers.copyName(syncer, name);
  };

  mapperOf(resource: Resource): NameMapper | undefined {
    return this.options.syncers.get(resourceName(resource))?.syncSpec.mapper;
  }

  counterpart(resource: Resource, name: ObjectName): Counterpart | undefined {
    const syncer = this.syncedSyncer(resourceName(resource), name);
    if (syncer) this.dependOn(syncer.keyOf(name));
    return syncer && this.counterpartIn(syncer, name);
  }

  counterpartsInNamespace(resource: Resource, namespace: string | undefined): Counterpart[] {
    const syncer = this.syncedSyncer(resourceName(resource));
    if (!syncer?.sources) return [];
    return [...syncer.sources.values()]
      .filter(({ metadata }) => metadata.namespace === namespace)
      .map(({ metadata }) => this.counterpartIn(syncer, metadata));
  }

  countCopies(resource: Resource): number {
    return this.syncedSyncer(resourceName(resource))?.copies.size ?? 0;
  }

  hostUser(): string | undefined {
    return this.options.syncers.hostNamespaces?.user;
  }

  dependOnAll(resource: Resource): void {
    this.dependOn(resourceName(resource));
  }

  hasCopy(resource: Resource, { metadata }: KubeObject): boolean {
    const syncer = this.syncedSyncer(resourceName(resource), metadata);
    if (!syncer) return false;
    this.dependOn(dependencyOn.identity(syncer.keyOf(metadata)));
    const copy = this.options.syncers.copyOf(syncer, metadata);
    return copy !== undefined && !isGone(copy) && copy.metadata.annotations?.[UID_MARK] === metadata.uid;
  }

  counterpartOfCopy(
    { apiVersion, kind }: Pick<KubeObject, 'apiVersion' | 'kind'>,
    name: ObjectName,
  ): Counterpart | undefined {
    const syncer = this.options.syncers.all.find(
      ({ syncSpec: { to, parent } }) =>
        !parent && to.side === 'host' && to.resource.kind === kind && to.resource.group === groupOf(apiVersion),
    );
    if (!syncer) return undefined;
    this.requireSynced(syncer.informers);
    this.requireListed(syncer, name.namespace);
    const copy = syncer.copies.get(keyOf(name));
    const source = copy && syncer.syncSpec.mapper.sourceOf(copy);
    this.dependOn(source ? dependencyOn.identity(syncer.keyOf(source)) : dependencyOn.copy(syncer.keyOf(name)));
    return source && this.counterpartIn(syncer, source);
  }

  isAwaitingSync(resource: Resource, name: ObjectName): boolean {
    const syncer = this.options.syncers.get(resourceName(resource));
    // A kind that cannot be listed must not block the objects of another kind.
    if (!syncer?.syncSpec.kind.cache?.isMounted || syncer.phase === 'failing') return false;
    if (syncer.perNamespace?.stateIn(this.ownHostNamespace ?? '')?.phase === 'failing') return false;
    // An import into every namespace has to reach a new namespace before it can be sent to the host.
    const imports = this.options.syncers.all.filter(
      ({ syncSpec: { everyNamespace, kind }, phase }) =>
        everyNamespace?.copyName === name.name &&
        kind.resource === syncer.syncSpec.kind.resource &&
        phase !== 'failing',
    );
    return [...imports, syncer].some((one) => {
      this.requireSynced(one.informers);
      this.dependOn(one.keyOf(name));
      const source = one.cachedSource(name);
      return source ? !one.isSynced(source) : one.everyNamespace?.isNamespaceUnseen(name) === true;
    });
  }

  companion(purpose: string): { name: string; live: KubeObject | undefined } {
    const { tenant, syncers, syncer: parent, name } = this.options;
    const syncer = this.syncedSyncer(companionId(parent.syncSpec.id, purpose), name);
    if (syncer) this.dependOn(syncer.keyOf(name));
    const onHost = syncer?.syncSpec.mapper.copyOf(name).name ?? translatedName(tenant.name, name, purpose);
    return { name: onHost, live: syncer && syncers.copyOf(syncer, name) };
  }

  counterpartOfImport(syncSpecId: string, hostName: ObjectName): Counterpart | undefined {
    const syncer = this.syncedSyncer(syncSpecId);
    if (syncer) this.dependOn(syncer.keyOf(hostName));
    return syncer && this.counterpartIn(syncer, hostName);
  }

  isImported(resource: Resource, name: string): boolean {
    const syncer = this.syncedSyncer(importId(resource));
    if (syncer) this.dependOn(syncer.keyOf({ name }));
    return syncer?.cachedSource({ name }) !== undefined;
  }

  importedSource(resource: Resource, name: ObjectName): KubeObject | undefined {
    const syncer = this.syncedSyncer(importId(resource));
    if (syncer) this.dependOn(dependencyOn.source(syncer.keyOf(name)));
    return syncer?.watched?.get(keyOf(name));
  }

  importedSources(resource: Resource): KubeObject[] {
    const syncer = this.options.syncers.all.find(
      ({ syncSpec: { from, kind } }) => from.side === 'host' && kind.resource === resource,
    );
    if (!syncer?.sources) return [];
    this.requireSynced([syncer.sources]);
    this.dependOn(dependencyOn.anySource(syncer.syncSpec.id));
    return [...syncer.sources.values()];
  }

  importRequest(resource: Resource, name: ObjectName): ReturnType<CacheReader['importRequest']> {
    const syncer = this.options.syncers.operatorImports.get(resource);
    if (!syncer) return undefined;
    const request = syncer.importRequest(name);
    this.requireSynced(syncer.informers);
    this.requireListed(syncer, request.nameOnHost.namespace);
    this.dependOn(dependencyOn.source(syncer.keyOf(request.nameOnHost)));
    this.dependOn(syncer.keyOf(name));
    const problems = this.options.record.state.verdicts[syncer.keyOf(name)] ?? [];
    const problem = problems.find(({ state }) => BLOCKING_STATES.has(state));
    return { ...request, problem };
  }

  findCopyByIndexKey(resource: Resource, indexKey: string): KubeObject | undefined {
    const syncer = this.options.syncers.get(resourceName(resource));
    if (!syncer || !this.isHeldByCopy(resource, indexKey)) return undefined;
    for (const copy of syncer.copies.values()) {
      if (!syncer.syncSpec.kind.cache?.indexKeys?.(copy).includes(indexKey)) continue;
      this.dependOn(dependencyOn.copy(syncer.keyOf(copy.metadata)));
      return copy;
    }
    return undefined;
  }

  isHeldByCopy(resource: Resource, indexKey: string): boolean {
    const { syncers } = this.options;
    const syncer = syncers.get(resourceName(resource));
    this.requireSynced(syncer ? [syncer.copies] : []);
    const isHeld = syncers.references.has(indexKey);
    // Usually a namespace that cannot be listed is skipped. For a Pod's address we wait for it, because a cache miss
    // would remove that address from the endpoints on the host.
    const countsFailing = resource === PODS && this.options.syncer.syncSpec.to.side === 'host';
    if (syncer && !isHeld) this.requireListed(syncer, syncers.hostNamespaces?.findUnlisted(syncer, countsFailing));
    this.dependOn(dependencyOn.reference(indexKey));
    return isHeld;
  }

  metadataOf(resource: Resource, name: ObjectName): KubeObject | undefined {
    this.dependOn(dependencyOn.metadata(resource, name));
    return this.syncedMetadata(resource).get(keyOf(name));
  }

  allMetadataOf(resource: Resource): KubeObject[] {
    this.dependOn(dependencyOn.anyMetadata(resource));
    return [...this.syncedMetadata(resource).values()];
  }

  namespaces(): KubeObject[] {
    return [...(this.options.syncers.metadataOf(NAMESPACES)?.values() ?? [])];
  }

  withTenantNames(text: string, about: KubeObject): string {
    const { syncers, tenant } = this.options;
    const syncer = syncers.all.find(
      ({ syncSpec: { parent, to, kind } }) => !parent && to.side === 'host' && kind.resource.kind === about.kind,
    );
    if (!syncer) return text;
    const names = new Map<string, ObjectName>([[syncers.copyName(syncer, about.metadata).name, about.metadata]]);
    withReferences(syncer.syncSpec, about, (resource, name) => {
      names.set(this.refer(resource, name).name, name);
      return name;
    });
    // Matches `NAMESPACE/NAME`, `NAME_NAMESPACE` as the kubelet writes it, or a bare name.
    // The name of a namespace has no character that is special in a regular expression.
    const hostNamespace = syncers.hostNamespaces?.hostNamespaceOf(syncer, about.metadata) ?? tenant.hostNamespace;
    const mention = new RegExp(`(${hostNamespace}/)?([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)(_${hostNamespace})?`, 'g');
    return text.replace(mention, (whole, before: string | undefined, word: string, after: string | undefined) => {
      if (syncers.hostNamespaces && whole === hostNamespace) return about.metadata.namespace ?? whole;
      const { name, namespace = '' } = names.get(word) ?? {};
      return name === undefined ? whole : `${before ? `${namespace}/` : ''}${name}${after ? `_${namespace}` : ''}`;
    });
  }

  /** Marks the last lookup as awaited: the object cannot go on until that dependency changes. */
  awaitLastLookup(): void {
    if (this.lastDependency !== undefined) this.options.syncers.dependencies.markAwaited(this.key, this.lastDependency);
  }

  /** Undefined unless the object that is being planned has its copy in a host namespace of `hostNamespaces`. */
  private get ownHostNamespace(): string | undefined {
    const { syncers, syncer, name } = this.options;
    return syncers.hostNamespaces?.hostNamespaceOf(syncer, name);
  }

  /** The pattern can map a name that the tenant has chosen to a namespace of the host, or to one of another tenant. */
  private isMappedToUs({ namespace = '' }: ObjectName): boolean {
    const { hostNamespaces } = this.options.syncers;
    const onHost = hostNamespaces?.hostNameOf(namespace);
    if (!hostNamespaces || onHost === undefined || onHost === this.ownHostNamespace) return true;
    if (hostNamespaces.isCreationPending(onHost)) this.awaitNamespace(onHost);
    this.dependOn(dependencyOn.hostNamespaceIdentity(onHost));
    return hostNamespaces.get(onHost) !== undefined;
  }

  private requireListed({ perNamespace }: ResourceSyncer, hostNamespace: string | undefined): void {
    if (hostNamespace !== undefined && perNamespace?.hasSyncedIn(hostNamespace) === false)
      this.awaitNamespace(hostNamespace);
  }

  private awaitNamespace(hostNamespace: string): void {
    this.dependOn(dependencyOn.hostNamespace(hostNamespace));
    this.options.onUnsynced(`the host namespace ${hostNamespace} has not been listed yet`);
  }

  private dependOn(dependency: string): void {
    this.lastDependency = dependency;
    this.options.syncers.dependencies.add(this.key, dependency);
  }

  /** Wait for the initial list. Until then, a cache miss does not prove that the object is absent. */
  private requireSynced(informers: readonly ObjectStore[]): void {
    const unsynced = informers.find((informer) => !informer.hasSynced);
    if (unsynced) this.options.onUnsynced(`the ${unsynced.subject} have not been listed yet`);
  }

  private syncedMetadata(resource: Resource): Informer {
    const informer = this.options.syncers.metadataOf(resource);
    if (!informer) throw new Error(`${resourceName(resource)} is not in the kind's readsMetadataOf`);
    this.requireSynced([informer]);
    return informer;
  }

  private syncedSyncer(id: string, name?: ObjectName): ResourceSyncer | undefined {
    const { syncers } = this.options;
    const syncer = syncers.get(id);
    this.requireSynced(syncer?.informers ?? []);
    if (syncer && name) this.requireListed(syncer, syncers.hostNamespaces?.hostNamespaceOf(syncer, name));
    return syncer;
  }

  private counterpartIn(syncer: ResourceSyncer, name: ObjectName): Counterpart {
    const { syncers, record } = this.options;
    const blocker = record.state.verdicts[syncer.keyOf(name)]?.find(({ state }) => BLOCKING_STATES.has(state));
    return {
      source: syncer.cachedSource(name),
      copy: syncers.copyOf(syncer, name),
      isBlocked: blocker !== undefined,
      blockedBecause: blocker?.message,
    };
  }
}
