import type { TenantConfig } from '../../config/schema.js';
import { BLOCKING_STATES } from '../../converge/decide/problems.js';
import type { ObjectChange, Outcome } from '../../converge/outcome.js';
import type { Problem } from '../../converge/record/record.js';
import type { RecordStore } from '../../converge/record/store.js';
import { readUserName } from '../../kube/client/access-review.js';
import { explainError, lacksPermission } from '../../kube/errors.js';
import type { InformerSet } from '../../kube/informer/informer-set.js';
import type { InformerState } from '../../kube/informer/informer.js';
import { keyOf, resourceName, type KubeObject, type ObjectName } from '../../kube/object.js';
import { hostNamespaceFor, ROLE_BINDING_NAME, tenantNamespaceFor } from '../host-namespaces/names.js';
import {
  ROLE_BINDINGS,
  SETUP_RESOURCES,
  setupId,
  setupObjectsOf,
  type SetupObject,
} from '../host-namespaces/setup-objects.js';
import { READY, type HostNamespaceState } from '../host-namespaces/state.js';
import { NAMESPACES } from '../resources.js';
import { dependencyOn } from './dependencies.js';
import type { ResourceSyncer } from './resource-syncer.js';
import type { SyncerListener } from './syncer-listener.js';

/** An API server's authorizer learns of a new RoleBinding from a watch. A denial within this time is no failure. */
const AUTHORIZER_LAG_MS = 10_000;

const isBlocking = ({ state }: Problem): boolean => BLOCKING_STATES.has(state);

/**
 * The keys of an import are names on the host. If its sources are placeholders, they are the tenant's names instead.
 */
const hasHostNamesAsKeys = ({ syncSpec }: ResourceSyncer): boolean =>
  syncSpec.from.side === 'host' && !syncSpec.onlyPlaceholders;

const isDenied = (state: InformerState | undefined): boolean =>
  state?.phase === 'failing' && lacksPermission(state.error);

/**
 * For `hostNamespaces`. It gives each of the tenant's host namespaces its informers, and says how far that namespace
 * can be used. It writes nothing: the Namespaces and their setup objects are written by their own passes.
 */
export class HostNamespaceCaches {
  /** The syncer's user name on the host. It is read when the first RoleBinding is needed. */
  user: string | undefined;
  private readonly namespaces: ResourceSyncer;
  private readonly bindings: ResourceSyncer;
  private readonly perNamespaceSyncers: readonly { syncer: ResourceSyncer; informers: InformerSet }[];
  private readonly setupObjects: readonly (SetupObject & { syncer: ResourceSyncer })[];
  private readonly setupSyncers: ReadonlySet<ResourceSyncer>;
  /** By name, the UID of each host namespace that has informers. */
  private readonly uids = new Map<string, string | undefined>();
  /** The host namespaces that we have deleted, which the watch may not show yet. */
  private readonly deleted = new Set<string>();
  /** For each Namespace and setup object that has been planned: what keeps it from having a copy, if anything does. */
  private readonly outcomes = new Map<string, Problem | undefined>();
  /** The states in which the deletion brake has seen the informers. Each change of state makes a new object. */
  private readonly seenByBrake = new WeakSet<InformerState>();

  constructor(
    tenant: TenantConfig,
    private readonly pattern: string,
    syncers: ReadonlyMap<string, ResourceSyncer>,
    private readonly record: RecordStore,
    private readonly listener: SyncerListener,
  ) {
    const syncerOf = (id: string): ResourceSyncer => {
      const syncer = syncers.get(id);
      if (!syncer) throw new Error(`hostNamespaces needs the sync spec ${id}`);
      return syncer;
    };
    this.namespaces = syncerOf(resourceName(NAMESPACES));
    this.bindings = syncerOf(setupId(ROLE_BINDINGS));
    this.perNamespaceSyncers = [...syncers.values()].flatMap((syncer) =>
      syncer.perNamespace ? { syncer, informers: syncer.perNamespace } : [],
    );
    this.setupObjects = setupObjectsOf(tenant).map((one) => ({ ...one, syncer: syncerOf(setupId(one.resource)) }));
    this.setupSyncers = new Set(SETUP_RESOURCES.map((resource) => syncerOf(setupId(resource))));
  }

  get isListing(): boolean {
    return this.states.some(({ phase }) => phase === 'listing');
  }

  /** Whether the brake has seen every namespace, apart from those that cannot be listed. */
  get isSeenByBrake(): boolean {
    return this.states.every((state) => state.phase === 'failing' || this.seenByBrake.has(state));
  }

  /** The errors of the informers that are failing unexpectedly. */
  get errors(): unknown[] {
    return [...this.uids.keys()].flatMap((namespace) =>
      this.perNamespaceSyncers.flatMap(({ syncer, informers }) => {
        const state = informers.stateIn(namespace);
        return state?.phase === 'failing' && !this.isDenialExpected(syncer, namespace) ? [state.error] : [];
      }),
    );
  }

  /** Call this before the brake checks the caches, and call the function that it returns afterwards. */
  beginCheck(): () => void {
    const unseen = [...this.uids.keys()].flatMap((namespace) =>
      this.perNamespaceSyncers.flatMap(({ informers }) => {
        const state = informers.stateIn(namespace);
        return state?.phase === 'watching' && !this.seenByBrake.has(state) ? { namespace, state } : [];
      }),
    );
    return () => {
      for (const { state } of unseen) this.seenByBrake.add(state);
      for (const namespace of new Set(unseen.map((one) => one.namespace))) this.notify(namespace);
    };
  }

  hostNameOf(tenantNamespace: string): string {
    return hostNamespaceFor(this.pattern, tenantNamespace);
  }

  /** Returns the host namespace of a key. Undefined if the syncer's objects are not in the tenant's host namespaces. */
  hostNamespaceOf(syncer: ResourceSyncer, { namespace = '' }: ObjectName): string | undefined {
    if (!syncer.perNamespace) return undefined;
    return hasHostNamesAsKeys(syncer) ? namespace : this.hostNameOf(namespace);
  }

  /** Returns the host namespace of this name, if it is ours. */
  get(namespace: string): KubeObject | undefined {
    return this.uids.has(namespace) ? this.namespaces.copies.get(namespace) : undefined;
  }

  isTerminating(namespace: string): boolean {
    return this.deleted.has(namespace) || this.get(namespace)?.metadata.deletionTimestamp !== undefined;
  }

  /** A denied read of this syncer's copy counts as its absence, because only the RoleBinding itself allows that read. */
  isRoleBindingSyncer(syncer: ResourceSyncer): boolean {
    return syncer === this.bindings;
  }

  /** Call this before each plan of an object that has a source. */
  async readUserIfNeeded(syncer: ResourceSyncer, copy: KubeObject | undefined): Promise<void> {
    if (syncer === this.bindings && !copy) this.user ??= await readUserName(syncer.to.cluster);
  }

  /** Call this when one of the tenant's Namespaces, or its copy, has changed. */
  refresh(tenantNamespace: string): void {
    const namespace = this.hostNameOf(tenantNamespace);
    const cached = this.namespaces.copies.get(namespace);
    const uid = cached && this.namespaces.syncSpec.mapper.sourceOf(cached) ? cached.metadata.uid : undefined;
    if (uid !== this.uids.get(namespace)) {
      const hadInformers = this.uids.delete(namespace);
      this.deleted.delete(namespace);
      this.outcomes.delete(this.namespaces.keyOf({ name: tenantNamespace }));
      for (const { informers } of this.perNamespaceSyncers) informers.remove(namespace);
      if (uid !== undefined) this.addInformers(namespace, uid);
      this.listener.onDependencyChange(dependencyOn.hostNamespaceIdentity(namespace), 'write');
      // The keys of the removed objects wait at the barrier.
      if (hadInformers) this.listener.onState({ phase: 'listing' });
    }
    this.notify(namespace);
  }

  onInformerState(syncer: ResourceSyncer, namespace: string, state: InformerState): void {
    const informers = syncer.perNamespace;
    if (syncer === this.bindings && state.phase === 'watching')
      for (const one of this.perNamespaceSyncers) one.informers.startIn(namespace, AUTHORIZER_LAG_MS);
    // The list was denied, so the cached RoleBinding no longer works. Restart its informer.
    if (syncer === this.bindings && isDenied(state) && informers?.hasSyncedIn(namespace))
      this.restartRoleBindingInformer(namespace, 0);
    this.listener.onState(this.isDenialExpected(syncer, namespace) ? { phase: 'listing' } : state);
    this.notify(namespace);
  }

  /** Call this after each pass. */
  noteOutcome(syncer: ResourceSyncer, name: ObjectName, outcome: Outcome, mode: 'plan' | 'execute'): void {
    const { problems, live, waiting } = outcome;
    const change = mode === 'execute' ? outcome.change : undefined;
    const isNamespace = syncer === this.namespaces;
    if (!isNamespace && !this.setupSyncers.has(syncer)) return;
    const namespace = this.hostNameOf(name.namespace ?? name.name);
    const key = syncer.keyOf(name);
    if (isNamespace && change) this.noteNamespaceWrite(name.name, change);
    if (syncer === this.bindings && change?.action === 'create') this.noteRoleBindingCreated(namespace, live);
    if (waiting !== undefined) return;
    const blocker = problems.find(isBlocking);
    const isSame = this.outcomes.has(key) && this.outcomes.get(key)?.message === blocker?.message;
    if (!syncer.cachedSource(name)) this.outcomes.delete(key);
    else if (!isSame || change) {
      this.outcomes.set(key, blocker);
      this.notify(namespace);
    }
  }

  /** Says what may be done about one key, as far as its host namespace is concerned. */
  stateOf(syncer: ResourceSyncer, name: ObjectName, hasSource: boolean): HostNamespaceState {
    const namespace = this.hostNamespaceOf(syncer, name);
    if (namespace === undefined || syncer.syncSpec.kind.lifecycle === 'appendOnly') return READY;
    const isImport = syncer.syncSpec.to.side !== 'host';
    if (!this.uids.has(namespace)) return hasHostNamesAsKeys(syncer) ? READY : this.stateWithoutNamespace(namespace);
    const isSetup = this.setupSyncers.has(syncer);
    if (isSetup && this.isTerminating(namespace)) return { is: 'terminating' };
    if (syncer === this.bindings && isDenied(this.bindingsStateIn(namespace))) return READY;
    const bindingRefusal = this.bindingRefusalIn(namespace);
    if (bindingRefusal !== undefined) return { is: 'unknown', reason: bindingRefusal };
    // A ConfigMap or a Secret can seem unused only because the Pods that mount it have not been listed.
    const needsAll = !hasSource && (syncer.syncSpec.onlyReferenced || syncer.syncSpec.operatorImport !== undefined);
    const needed = needsAll
      ? this.perNamespaceSyncers.map((one) => one.syncer).filter((one) => one.copies === one.perNamespace)
      : [];
    const reason = [syncer, ...needed].map((one) => this.whyNotCurrent(one, namespace)).find(Boolean);
    if (reason !== undefined) return { is: 'unknown', reason };
    if (this.isTerminating(namespace))
      return { is: 'pending', reason: `the host namespace ${namespace} is being deleted` };
    return isSetup || isImport ? READY : this.stateOfSetup(namespace, name.namespace);
  }

  /** Says why a host namespace is not one of ours. */
  stateWithoutNamespace(namespace: string): HostNamespaceState {
    const name = { name: tenantNamespaceFor(this.pattern, namespace) ?? '' };
    const key = this.namespaces.keyOf(name);
    // `vcsync explain` plans one object, and not its Namespace.
    const blocker = this.outcomes.has(key) ? this.outcomes.get(key) : this.record.state.verdicts[key]?.find(isBlocking);
    const notCreated = `the host namespace ${namespace} has not been created yet`;
    if (this.namespaces.phase !== 'watching') return { is: 'unknown', reason: 'the namespaces have not been listed' };
    if (!this.namespaces.cachedSource(name))
      return { is: 'pending', reason: 'its namespace is not in the cache, or hostNamespaces.selector leaves it out' };
    if (!blocker) return { is: this.outcomes.has(key) ? 'pending' : 'unknown', reason: notCreated };
    if (blocker.state !== 'conflict')
      return { is: 'refused', reason: `its namespace has no host namespace: ${blocker.message}` };
    const remedy = 'use a namespace with another name, or ask the platform team to remove that one';
    return { is: 'conflict', reason: `the host namespace ${namespace} exists and is not this tenant's; ${remedy}` };
  }

  /** Whether the tenant has this namespace, and vcsync has not yet tried to create its host namespace. */
  isCreationPending(namespace: string): boolean {
    return !this.uids.has(namespace) && this.stateWithoutNamespace(namespace).is === 'unknown';
  }

  /** Returns a host namespace whose objects of this syncer are still unknown. */
  findUnlisted(syncer: ResourceSyncer, countsFailing: boolean): string | undefined {
    const informers = syncer.perNamespace;
    return [...this.uids.keys()].find((namespace) => {
      if (!informers || informers.hasSyncedIn(namespace)) return false;
      return countsFailing || (informers.stateIn(namespace) ?? this.bindingsStateIn(namespace))?.phase === 'listing';
    });
  }

  private get states(): InformerState[] {
    return this.perNamespaceSyncers.flatMap(({ informers }) => informers.states);
  }

  /**
   * Queues a namespace's setup objects after a write. The watch cannot be relied on for that: `sync` ignores its
   * events, and it may have shown the new namespace before the create was answered.
   */
  private noteNamespaceWrite(namespace: string, { action }: ObjectChange): void {
    const onHost = this.hostNameOf(namespace);
    this.refresh(namespace);
    if (action === 'delete' && this.uids.has(onHost)) this.deleted.add(onHost);
    for (const { syncer, name } of this.setupObjects)
      this.listener.onKey(syncer.keyOf({ namespace, name }), { via: 'write' });
  }

  /** Restarts a denied informer at once, because its next attempt could be many seconds away. */
  private noteRoleBindingCreated(namespace: string, live: KubeObject | undefined): void {
    if (!live || !isDenied(this.bindingsStateIn(namespace))) return;
    this.restartRoleBindingInformer(namespace, AUTHORIZER_LAG_MS);
    this.bindings.copies.observe(live);
  }

  private stateOfSetup(namespace: string, tenantNamespace: string | undefined): HostNamespaceState {
    for (const { syncer, resource, name } of this.setupObjects) {
      const source = { namespace: tenantNamespace, name };
      const copy = syncer.copies.get(keyOf(syncer.syncSpec.mapper.copyOf(source)));
      if (copy && !copy.metadata.deletionTimestamp) continue;
      const blocker = this.outcomes.get(syncer.keyOf(source));
      const lack = `the host namespace ${namespace} lacks its ${resource.kind} ${name}`;
      return blocker
        ? { is: 'refused', reason: `${lack}; ask the platform team to correct this: ${blocker.message}` }
        : { is: 'pending', reason: lack };
    }
    return READY;
  }

  private bindingRefusalIn(namespace: string): string | undefined {
    if (!isDenied(this.bindingsStateIn(namespace))) return undefined;
    const source = { namespace: tenantNamespaceFor(this.pattern, namespace), name: ROLE_BINDING_NAME };
    const blocker = this.outcomes.get(this.bindings.keyOf(source));
    return blocker && `the host has refused vcsync's RoleBinding in ${namespace}: ${blocker.message}`;
  }

  private whyNotCurrent({ perNamespace }: ResourceSyncer, namespace: string): string | undefined {
    const state = perNamespace?.stateIn(namespace);
    if (!perNamespace || (state && this.seenByBrake.has(state))) return undefined;
    if (!state) return `vcsync has no permissions in the host namespace ${namespace} yet`;
    const subject = `the ${perNamespace.subject}, in the namespace ${namespace},`;
    return state.phase === 'failing'
      ? `${subject} cannot be listed: ${explainError(state.error)}`
      : `${subject} have not been listed yet`;
  }

  /** A list is denied before the RoleBinding exists, and after it has been deleted with its namespace. */
  private isDenialExpected(syncer: ResourceSyncer, namespace: string): boolean {
    if (!isDenied(syncer.perNamespace?.stateIn(namespace))) return false;
    const hasBinding = this.bindings.copies.get(keyOf({ namespace, name: ROLE_BINDING_NAME }));
    return this.isTerminating(namespace) || (syncer === this.bindings && !hasBinding);
  }

  private bindingsStateIn(namespace: string): InformerState | undefined {
    return this.bindings.perNamespace?.stateIn(namespace);
  }

  /** The other informers start when the RoleBindings can be listed, which shows that our RoleBinding is in force. */
  private addInformers(namespace: string, uid: string): void {
    this.uids.set(namespace, uid);
    for (const { informers } of this.perNamespaceSyncers) informers.add(namespace);
    this.bindings.perNamespace?.startIn(namespace, 0);
  }

  private restartRoleBindingInformer(namespace: string, quietMs: number): void {
    const informers = this.bindings.perNamespace;
    informers?.remove(namespace);
    informers?.add(namespace);
    informers?.startIn(namespace, quietMs);
  }

  private notify(namespace: string): void {
    this.listener.onDependencyChange(dependencyOn.hostNamespace(namespace), 'write');
  }
}
