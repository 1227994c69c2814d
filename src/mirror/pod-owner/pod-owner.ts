import { patchBetween } from '../../compare/patch.js';
import { execute, executeOrThrow } from '../../converge/executor.js';
import type { Observer } from '../../converge/observer.js';
import { SECRETS } from '../../converge/record/store.js';
import { equal } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError, hasCode, lacksPermission } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import { isNamespaceEnding } from '../../kube/namespace-errors.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/object.js';
import { backoffMs } from '../../queue/backoff.js';
import type { Dependencies } from '../cache/dependencies.js';
import type { ClusterConnection } from '../cache/cluster-connection.js';
import type { TenantOnHost } from '../mapping/mappers.js';
import { PODS } from '../resources.js';
import { NamespaceProbe } from './namespace-probe.js';
import {
  hasFinalizer,
  isPodOwner,
  listOwnedPods,
  newPodOwner,
  podOwnerName,
  setFinalizer,
  type PodOwnerState,
} from './secret.js';

/** Kubernetes starts to empty a namespace 5 s after its deletion. The syncer must notice while it still has its Role. */
const NAMESPACE_POLL_MS = 2_000;
const REPLAN_POLL_MS = 100;
const RETRY = { baseMs: 500, capMs: 30_000 };

/** The dependency keys of the Pods that have looked the owner up: all of them, and those that found it `unknown`. */
const ON_CHANGE = 'pod owner';
const ON_WATCH = 'pod owner watch';

const CONSEQUENCE =
  "the tenant's Pods have no owner on the host, so kubectl drain needs --force and autoscalers may keep their nodes";

export interface PodOwnerOptions {
  readonly tenant: TenantOnHost;
  readonly host: ClusterConnection;
  readonly mode: 'run' | 'sync' | 'plan';
  readonly observer: Pick<Observer, 'failed' | 'warned'>;
  /** Why the deletion brake forbids changing the Pods on the host, if it does. */
  readonly brakeReason: () => string | undefined;
  readonly signal: AbortSignal;
}

/** How the owner reaches the Pods that depend on it. */
export interface PodQueue {
  readonly dependencies: Dependencies;
  readonly add: (key: string) => void;
}

/**
 * Creates and protects the Secret that owns a tenant's Pods on the host. It never deletes that Secret. The Pods get
 * and lose their owner references in their own passes, which read `stateFor`.
 */
export class PodOwner {
  private readonly cluster: Cluster;
  private readonly name: ReturnType<typeof podOwnerName>;
  private readonly namespace: NamespaceProbe;
  private readonly informer: Informer;
  private live: KubeObject | undefined;
  private isWatchDown = false;
  private firstCreate: Promise<void> | undefined;
  /** True once a Pod has been planned. From then on, a missing owner is created. */
  private isNeeded = false;
  private queue: PodQueue | undefined;
  /** The Pods whose latest plan may still name an owner that has become unusable. */
  private readonly outdatedPods = new Set<string>();
  private wakeUp = new AbortController();

  constructor(private readonly options: PodOwnerOptions) {
    const { tenant, host } = options;
    this.cluster = host.client.cluster;
    this.name = podOwnerName(tenant);
    this.namespace = new NamespaceProbe(this.cluster, this.name);
    this.informer = new Informer({
      cluster: this.cluster,
      resource: SECRETS,
      namespace: this.name.namespace,
      fieldSelector: `metadata.name=${this.name.name}`,
      watchTimeoutMs: host.watchTimeoutMs,
      transform: ({ data, ...secret }) => secret,
      onChange: () => this.onWatchEvent(),
      onState: (state) => {
        this.isWatchDown = state.phase !== 'watching';
        if (state.phase === 'failing') this.fail(state.error);
        if (this.isWatchDown) return;
        this.onWatchEvent();
        this.replan(ON_WATCH);
      },
    });
  }

  /** Returns the owner's state. The Pod with this key is planned again when that state changes. */
  stateFor(key: string): PodOwnerState {
    this.queue?.dependencies.add(key, ON_CHANGE);
    if (!this.isWatchDown) return this.state;
    this.queue?.dependencies.add(key, ON_WATCH);
    return { is: 'unknown' };
  }

  /** Reads the owner. Call this before any Pod is planned. */
  async prepare(): Promise<void> {
    try {
      await this.read();
    } catch (error) {
      // A missing permission for Secrets must not stop the other kinds.
      if (!lacksPermission(error)) throw error;
      this.isWatchDown = true;
      this.fail(error);
      return;
    }
    if (this.options.mode === 'plan') {
      if (this.live && this.state.is === 'unusable') this.reportUnusable();
    } else if (!this.live?.metadata.deletionTimestamp)
      await this.reconcile().catch((error: unknown) => this.fail(error));
  }

  /**
   * Call this before each pass that may write a copy. The first Pod creates a missing owner, and the other Pods wait
   * for that one attempt, so that each is created with its owner reference.
   */
  async createIfNeeded(resource: Resource, copy: KubeObject | undefined): Promise<void> {
    if (resource !== PODS || this.isNeeded) return;
    if (this.options.mode !== 'plan') await (this.firstCreate ??= this.createForFirstPod());
    else if (copy && !this.live && !this.isWatchDown) this.reportUnusable();
  }

  attach(queue: PodQueue): void {
    this.queue = queue;
  }

  /** For `sync`, when the Pods have been planned. Returns true if they must be planned again, for a new owner. */
  async replaceIfTerminating(): Promise<boolean> {
    if (this.options.mode === 'plan' || !this.live?.metadata.deletionTimestamp) return false;
    await this.reconcile().catch((error: unknown) => this.fail(error));
    return this.state.is === 'usable';
  }

  /** Keeps the owner in place until the signal aborts. */
  async run(): Promise<void> {
    this.informer.start(this.options.signal);
    await Promise.all([this.reconcileOnChange(), this.watchNamespace()]);
  }

  private get state(): PodOwnerState {
    const { live } = this;
    const isUsable = live && isPodOwner(live) && !live.metadata.deletionTimestamp;
    return isUsable ? { is: 'usable', uid: live.metadata.uid ?? '' } : { is: 'unusable' };
  }

  private async createForFirstPod(): Promise<void> {
    if (!this.live && !this.isWatchDown) await this.create().catch((error: unknown) => this.fail(error));
    this.isNeeded = true;
    this.wakeUp.abort();
  }

  private onWatchEvent(): void {
    this.accept(this.informer.get(keyOf(this.name)));
    this.wakeUp.abort();
  }

  private accept(live: KubeObject | undefined): void {
    const before = this.state;
    this.live = live;
    if (equal(before, this.state)) return;
    this.outdatedPods.clear();
    const keys = this.replan(ON_CHANGE);
    if (this.state.is === 'unusable') for (const key of keys) this.outdatedPods.add(key);
  }

  /** An answer can be older than a watch event that arrived before it. The informer keeps the newer of the two. */
  private acceptAnswer(answer: KubeObject | undefined): void {
    if (answer) this.informer.observe(answer);
    this.accept(answer && this.informer.hasSynced ? this.informer.get(keyOf(this.name)) : answer);
  }

  private async read(): Promise<void> {
    this.acceptAnswer(await this.cluster.get(SECRETS, this.name));
  }

  private replan(dependency: string): string[] {
    const keys = this.queue?.dependencies.noteChange(dependency) ?? [];
    for (const key of keys) this.queue?.add(key);
    return keys;
  }

  private async reconcileOnChange(): Promise<void> {
    const { signal } = this.options;
    for (let failures = 0; !signal.aborted;) {
      this.wakeUp = new AbortController();
      const isDone = await this.reconcile().catch((error: unknown) => {
        if (!hasCode(error, 404, 409)) this.fail(error);
        return false;
      });
      failures = isDone ? 0 : failures + 1;
      await pause(isDone ? RETRY.capMs : backoffMs(failures, RETRY), signal, this.wakeUp.signal).catch(() => undefined);
    }
  }

  /** Returns false if something is left that must be tried again. */
  private async reconcile(): Promise<boolean> {
    if (this.isWatchDown) return false;
    if (this.live && isPodOwner(this.live) && this.live.metadata.deletionTimestamp && hasFinalizer(this.live)) {
      if (!(await this.releaseTerminating(this.live))) return false;
      await this.read();
    }
    const { live } = this;
    if (!live) return this.isNeeded ? this.create() : true;
    if (this.state.is === 'unusable') this.reportUnusable();
    else if (!hasFinalizer(live) && !(await this.namespace.isTerminating()))
      this.acceptAnswer(await setFinalizer(this.cluster, live, 'present'));
    return true;
  }

  private async create(): Promise<boolean> {
    const { tenant, brakeReason } = this.options;
    const operation = { do: 'create', object: newPodOwner(tenant) } as const;
    try {
      const result = await execute({ cluster: this.cluster, resource: SECRETS, operation, brakeReason });
      if (result.is === 'refused') throw result.error;
      if (result.is === 'done') this.acceptAnswer(result.object);
      return result.is === 'done';
    } catch (error) {
      if (hasCode(error, 409)) await this.read();
      else if (!hasCode(error, 400, 403, 422, 500)) throw error;
      else if (!isNamespaceEnding(error))
        this.report(`cannot be created (${explainError(error)}); correct that, and vcsync creates it`);
      return false;
    }
  }

  /** Lets the deletion of the owner finish, once the host would delete no Pod along with it. */
  private async releaseTerminating(owner: KubeObject): Promise<boolean> {
    const { observer, brakeReason, signal, mode } = this.options;
    observer.warned(
      `the Secret ${keyOf(this.name)}, which owns the tenant's Pods, is being deleted; ` +
        'vcsync takes it off the Pods first, and then creates it again',
    );
    // A pass that began earlier may be about to create a Pod with this owner.
    while (mode === 'run' && this.hasOutdatedPods()) await pause(REPLAN_POLL_MS, signal);
    // The pipeline does not write every Pod. One that `prune: false` has kept has no source, for example.
    for (const pod of await listOwnedPods(this.cluster, owner)) {
      if (brakeReason() !== undefined) return false;
      const ownerReferences = pod.metadata.ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid);
      const patch = patchBetween(pod, { ...pod, metadata: { ...pod.metadata, ownerReferences } });
      const operation = { do: 'patch', name: pod.metadata, patch } as const;
      await executeOrThrow({ cluster: this.cluster, resource: PODS, operation });
    }
    if ((await listOwnedPods(this.cluster, owner)).length > 0) return false;
    await setFinalizer(this.cluster, owner, 'absent');
    return true;
  }

  private hasOutdatedPods(): boolean {
    for (const key of this.outdatedPods) if (!this.queue?.dependencies.hasChanged(key)) this.outdatedPods.delete(key);
    return this.outdatedPods.size > 0;
  }

  /** Removes the finalizer from the owner in a terminating namespace, whose deletion it would otherwise block. */
  private async watchNamespace(): Promise<void> {
    const { signal } = this.options;
    // The last round runs as the syncer stops, because the deletion of the namespace may be what stops it.
    for (let delayMs = NAMESPACE_POLL_MS; !signal.aborted;) {
      await pause(delayMs, signal).catch(() => undefined);
      delayMs = NAMESPACE_POLL_MS;
      await this.releaseIfNamespaceIsTerminating().catch((error: unknown) => {
        if (hasCode(error, 404, 409)) return;
        this.fail(error);
        delayMs = RETRY.capMs;
      });
    }
  }

  private async releaseIfNamespaceIsTerminating(): Promise<void> {
    const { live, namespace } = this;
    if (!live || !hasFinalizer(live) || this.isWatchDown) return;
    const shouldCheck = this.options.signal.aborted || (await namespace.mayLosePermissions());
    if (shouldCheck && (await namespace.isTerminating())) await setFinalizer(this.cluster, this.live ?? live, 'absent');
  }

  private reportUnusable(): void {
    const { live } = this;
    if (!live) this.report('does not exist; vcsync run and vcsync sync create it, or log why they cannot');
    else if (!isPodOwner(live)) this.report("is not vcsync's; rename or delete it");
    else this.report(`is terminating; vcsync creates it again when its finalizers are gone`);
  }

  /** Pods run without an owner, so `sync` does not fail. The running syncer counts the problem in its metric of errors. */
  private report(problem: string): void {
    const { observer, mode } = this.options;
    const message = `${CONSEQUENCE}: the Secret ${keyOf(this.name)} ${problem}`;
    if (mode === 'run') observer.failed(message);
    else observer.warned(message);
  }

  private fail(error: unknown): void {
    if (!this.options.signal.aborted) this.options.observer.failed(explainError(error), `Secret ${keyOf(this.name)}`);
  }
}
