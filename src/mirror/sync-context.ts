import type { RulesConfig, TenantConfig } from '../config/schema.js';
import type { ConvergeContext } from '../converge/converge.js';
import { nameHash } from '../converge/names.js';
import type { Problem } from '../converge/record/record.js';
import type { ClusterClient } from '../converge/cluster-client.js';
import { STOPPING, problem } from '../converge/decide/problems.js';
import { textAt, type JsonObject } from '../json/value.js';
import type { Informer } from '../kube/informer/informer.js';
import { groupOf, keyOf, resourceName, type KubeObject, type ObjectName, type Resource } from '../kube/object.js';
import type { Brake } from './brake.js';
import type { Events } from './events.js';
import { referenceDependency, type ResourceSyncer } from './cache/resource-syncer.js';
import { metadataDependency, type ResourceSyncers } from './cache/resource-syncers.js';
import { Awaiting, Untranslatable, type Counterpart, type Refer, type SyncContext } from './kind.js';
import { translatedName } from './mapping/names.js';
import { NAMESPACES, SERVICE_ACCOUNTS } from './resources.js';
import { companionId, importId } from './mapping/sync-spec.js';
import { linked, withPatches } from './mapping/translate.js';

/** What every object of one tenant shares. */
export interface TenantContext {
  readonly tenant: TenantConfig;
  readonly virtual: ClusterClient;
  readonly syncers: ResourceSyncers;
  readonly rules: RulesConfig;
  readonly scope: ConvergeContext;
  readonly brake: Brake;
  readonly events: Events;
}

/** An absence in a cache that is not full means nothing. */
function requireFilled(informers: readonly Informer[]): void {
  if (!informers.every(({ filled }) => filled)) throw new Awaiting('a cache that it depends on is not full yet');
}

/** One source as its kind sees it, and what the kind had to say of it. */
export class CachedSyncContext implements SyncContext {
  readonly tenant: TenantConfig;
  readonly isPlan: boolean;
  readonly warnings: Problem[] = [];
  readonly refusedParts: Problem[] = [];
  lookAgainAtMs: number | undefined;
  private readonly key: string;

  constructor(
    private readonly tenantContext: TenantContext,
    private readonly syncer: ResourceSyncer,
    readonly source: KubeObject,
    readonly copy: KubeObject | undefined,
  ) {
    this.tenant = tenantContext.tenant;
    this.isPlan = tenantContext.scope.mode === 'plan';
    this.key = syncer.keyOf(source.metadata);
  }

  get formerTenants(): readonly string[] {
    return this.tenantContext.scope.record.state.formerTenants ?? [];
  }

  get departed(): KubeObject | undefined {
    return this.syncer.tombstones.departedCopy(this.source);
  }

  /** With that resource not mirrored, the name is one that no host object has, and so reaches nothing. */
  readonly refer: Refer = (resource, name) => {
    const { syncers, rules } = this.tenantContext;
    const syncer = syncers.get(resourceName(resource));
    if (!syncer)
      return {
        namespace: resource.namespaced ? this.tenant.hostNamespace : undefined,
        name: translatedName(this.tenant.name, name),
      };
    if (rules.replaceRules.some(({ strategy }) => strategy === 'create-first')) this.dependOn(syncer.keyOf(name));
    return syncers.copyName(syncer, name);
  };

  counterpart(resource: Resource, name: ObjectName): Counterpart | undefined {
    const syncer = this.syncedSyncer(resourceName(resource));
    if (syncer) this.dependOn(syncer.keyOf(name));
    return syncer && this.pairIn(syncer, name);
  }

  neighbours(resource: Resource): Counterpart[] {
    const syncer = this.syncedSyncer(resourceName(resource));
    if (!syncer?.sources) return [];
    const namespace = resource.namespaced ? this.source.metadata.namespace : undefined;
    return [...syncer.sources.values()]
      .filter(({ metadata }) => metadata.namespace === namespace)
      .map(({ metadata }) => this.pairIn(syncer, metadata));
  }

  follow(resource: Resource): void {
    this.dependOn(resourceName(resource));
  }

  isOnItsWay(resource: Resource, name: ObjectName): boolean {
    const syncer = this.tenantContext.syncers.get(resourceName(resource));
    // A kind that cannot be listed holds up no other.
    if (!syncer?.syncSpec.kind.isMounted || syncer.phase === 'failing' || this.isPlan) return false;
    requireFilled(syncer.informers);
    this.dependOn(syncer.keyOf(name));
    const source = syncer.cachedSource(name);
    return source !== undefined && !syncer.tombstones.isSettled(source);
  }

  patched(object: KubeObject): KubeObject {
    return withPatches(this.syncer.syncSpec, object);
  }

  origin({ apiVersion, kind }: { apiVersion: string; kind: string }, name: ObjectName): Counterpart | undefined {
    const syncer = this.tenantContext.syncers.all.find(
      ({ syncSpec: { to, parent } }) =>
        !parent && to.side === 'host' && to.resource.kind === kind && to.resource.group === groupOf(apiVersion),
    );
    if (!syncer) return undefined;
    requireFilled(syncer.informers);
    const copy = syncer.copies.get(keyOf(name));
    const source = copy && syncer.syncSpec.naming.sourceOf(copy);
    this.dependOn(source ? syncer.keyOf(source) : syncer.copyDependency(name));
    return source && this.pairIn(syncer, source);
  }

  companion(purpose: string): { name: string; live: KubeObject | undefined } {
    const { metadata } = this.source;
    const syncer = this.syncedSyncer(companionId(this.syncer.syncSpec.id, purpose));
    if (syncer) this.dependOn(syncer.keyOf(metadata));
    return {
      name: translatedName(this.tenant.name, metadata, purpose),
      live: syncer && this.tenantContext.syncers.copyOf(syncer, metadata),
    };
  }

  isImported(resource: Resource, name: string): boolean {
    const syncer = this.syncedSyncer(importId(resource));
    if (syncer) this.dependOn(syncer.keyOf({ name }));
    return syncer?.cachedSource({ name }) !== undefined;
  }

  isVouchedFor(key: string): boolean {
    const { syncers } = this.tenantContext;
    requireFilled(syncers.all.filter(({ syncSpec }) => syncSpec.kind.vouchesFor).map(({ copies }) => copies));
    this.dependOn(referenceDependency(key));
    return syncers.references.has(key);
  }

  metadataOf(resource: Resource, name: ObjectName): KubeObject | undefined {
    const informer = this.tenantContext.syncers.metadataOf(resource);
    if (!informer) throw new Error(`${resourceName(resource)} is not among the resources that the kind reads`);
    this.dependOn(metadataDependency(resource, name));
    requireFilled([informer]);
    return informer.get(keyOf(name));
  }

  namespaces(): KubeObject[] {
    return [...(this.tenantContext.syncers.metadataOf(NAMESPACES)?.values() ?? [])];
  }

  async read(resource: Resource, name: ObjectName): Promise<KubeObject | undefined> {
    return this.tenantContext.virtual.cluster.get(resource, name);
  }

  async requestToken(account: ObjectName, spec: JsonObject): Promise<string> {
    const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', metadata: { ...account }, spec };
    return (
      textAt(
        await this.tenantContext.virtual.cluster.create(SERVICE_ACCOUNTS, request, { subresource: 'token' }),
        'status',
        'token',
      ) ?? ''
    );
  }

  inTenantTerms(text: string, about: KubeObject): string {
    const { syncers } = this.tenantContext;
    const syncer = syncers.all.find(
      ({ syncSpec }) => !syncSpec.parent && syncSpec.to.side === 'host' && syncSpec.kind.resource.kind === about.kind,
    );
    if (!syncer) return text;
    const names = new Map<string, ObjectName>([[syncers.copyName(syncer, about.metadata).name, about.metadata]]);
    linked(syncer.syncSpec, about, (resource, name) => {
      names.set(this.refer(resource, name).name, name);
      return name;
    });
    const { hostNamespace } = this.tenant;
    // `NAMESPACE/NAME`, `NAME_NAMESPACE` as the kubelet writes it, or a bare name. A namespace holds no special character.
    const mention = new RegExp(`(${hostNamespace}/)?([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)(_${hostNamespace})?`, 'g');
    return text.replace(mention, (whole, before: string | undefined, word: string, after: string | undefined) => {
      const { name, namespace = '' } = names.get(word) ?? {};
      return name === undefined ? whole : `${before ? `${namespace}/` : ''}${name}${after ? `_${namespace}` : ''}`;
    });
  }

  warn(field: string, message: string): void {
    this.warnings.push(this.onField('warning', field, message));
  }

  refusePart(field: string, message: string): void {
    this.refusedParts.push(this.onField('refused', field, message));
  }

  blockPart(field: string, message: string): void {
    this.refusedParts.push(this.onField('blocked', field, message));
  }

  /** It rests on the source's UID, so that a later object of that name gets an Event of its own. */
  private onField(state: Problem['state'], field: string, message: string): Problem {
    return problem(state, nameHash(`${this.source.metadata.uid ?? ''} ${message}`), [field], `${field}: ${message}`);
  }

  tries(step: () => void): boolean {
    try {
      step();
      return true;
    } catch (error) {
      if (!(error instanceof Untranslatable)) throw error;
      this.refusePart(error.field, error.reason);
      return false;
    }
  }

  lookAgainAt(timeMs: number): void {
    this.lookAgainAtMs = Math.min(timeMs, this.lookAgainAtMs ?? Infinity);
  }

  private dependOn(dependencyKey: string): void {
    this.tenantContext.syncers.dependencies.add(this.key, dependencyKey);
  }

  private syncedSyncer(id: string): ResourceSyncer | undefined {
    const syncer = this.tenantContext.syncers.get(id);
    requireFilled(syncer?.informers ?? []);
    return syncer;
  }

  private pairIn(syncer: ResourceSyncer, name: ObjectName): Counterpart {
    const { syncers, scope } = this.tenantContext;
    const isStopped =
      scope.record.state.verdicts[syncer.keyOf(name)]?.some(({ state }) => STOPPING.has(state)) ?? false;
    return { source: syncer.cachedSource(name), copy: syncers.copyOf(syncer, name), isStopped };
  }
}
