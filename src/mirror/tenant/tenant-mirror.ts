import { InputError } from '../../yaml/input-error.js';
import type { RulesConfig, TenantConfig } from '../../config/schema.js';
import { backoffMs } from '../../queue/backoff.js';
import type { ConvergeContext } from '../../converge/converge.js';
import { BackoffTracker } from '../../converge/backoff-tracker.js';
import { countBlockedObjects } from '../../converge/decide/problems.js';
import { RecordStore } from '../../converge/record/store.js';
import { watchRecord, type WatchStatus } from '../../converge/record/watch.js';
import { stableJson } from '../../json/text.js';
import { pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { CacheBudget } from '../../kube/informer/budget.js';
import type { OlderView } from '../../kube/informer/revision-history.js';
import { ApiError, explainError, lacksPermission } from '../../kube/errors.js';
import { apiAddressOf } from './api-address.js';
import { DeletionBrake } from '../brake/deletion-brake.js';
import { reportWarning } from '../../converge/report/reporter.js';
import { EventRecorder } from '../../converge/report/events.js';
import type { ClusterConnection } from '../cache/cluster-connection.js';
import { createNamespace, mappedNamespaces, prepareCluster } from './prepare-cluster.js';
import { renewNodeLeases } from './node-leases.js';
import { recordMode } from '../host-namespaces/recorded-mode.js';
import { recordName } from '../mapping/names.js';
import { grantedSyncSpecs, waitForGrantChange, type Grants } from '../optional-features.js';
import { PodOwner } from '../pod-owner/pod-owner.js';
import { NAMESPACES, NODES, PODS } from '../resources.js';
import { importId, type SyncSpec } from '../mapping/sync-spec.js';
import type { Side } from '../mapping/name-mapper.js';
import { MirrorController, type ControllerOptions } from '../controller.js';

export interface TenantOptions extends Pick<
  ControllerOptions,
  'mode' | 'queue' | 'clock' | 'observer' | 'onLag' | 'onOutdated' | 'only' | 'signal'
> {
  readonly tenant: TenantConfig;
  /**
   * Builds the sync specs, which reads the host's CRDs. It throws an `InputError` if the host lacks a configured
   * resource.
   */
  readonly syncSpecs: () => Promise<readonly SyncSpec[]>;
  readonly virtual: ClusterConnection;
  readonly host: ClusterConnection;
  readonly rules: RulesConfig;
  readonly retryRefused?: boolean | undefined;
  /** Set if the host returned an older etcd revision before this mirror started. It sets the deletion brake. */
  readonly olderHostView?: OlderView | undefined;
  /** The other tenants in the config that use the same cluster. */
  readonly tenantsSharingCluster?: readonly string[] | undefined;
}

const START_RETRY = { baseMs: 250, capMs: 5_000 };

/** Runs the mirror of one tenant: it prepares both clusters, and then starts the controller. */
export class TenantMirror {
  readonly brake: DeletionBrake;
  readonly budget: CacheBudget;
  private readonly convergeContext: ConvergeContext;
  private readonly clusters: { readonly host: Cluster; readonly virtual: Cluster };
  private controller: MirrorController | undefined;
  private recordWatch: WatchStatus | undefined;
  private grants: Grants = { configured: [], granted: [] };

  constructor(private readonly options: TenantOptions) {
    const { tenant, virtual, host, mode, clock } = options;
    this.clusters = { host: host.client.cluster, virtual: virtual.client.cluster };
    const record = new RecordStore(host.client.cluster, recordName(tenant), (error) => this.fail(error));
    this.convergeContext = {
      mode: mode === 'plan' ? 'plan' : 'execute',
      record,
      backoff: new BackoffTracker(clock),
      retry: options.retryRefused ? 'all' : undefined,
      events: new EventRecorder(virtual.client.cluster, {
        onError: (error) => options.observer.warned(`an Event was not written: ${explainError(error)}`),
        retriesUntil: mode === 'run' ? options.signal : undefined,
      }),
      observer: options.observer,
    };
    this.brake = new DeletionBrake({
      tenant,
      tenantsSharingCluster: options.tenantsSharingCluster ?? [],
      cluster: virtual.client.cluster,
      convergeContext: this.convergeContext,
      onCause: () => this.controller?.barrier.recheck(),
      reportCause: async (message) =>
        reportWarning(this.brake.kubeSystemNamespace, { reason: 'BrakeSet', message }, this.convergeContext),
    });
    this.budget = new CacheBudget(
      tenant.limits,
      (limit) =>
        `${virtual.client.cluster.label} is past its limit of ${tenant.limits[limit]} ${limit}, so a kind that grows is ` +
        `no longer mirrored; delete some objects, or ask the platform team to raise limits.${limit}`,
    );
  }

  /** Whether every cache is current. */
  get isReady(): boolean {
    return this.controller?.isReady ?? false;
  }

  /** Undefined until both clusters have been reached. */
  get watches(): WatchStatus[] | undefined {
    if (!this.controller || !this.recordWatch) return undefined;
    return [...new Set(this.controller.context.syncers.informers), this.recordWatch];
  }

  get blockedObjects(): number {
    return countBlockedObjects(this.convergeContext.record.state);
  }

  /** By kind, the number of objects that are accepted by the tenant's cluster and not mirrored. */
  get unmirroredCounts(): readonly { kind: string; count: number }[] {
    return this.controller?.notMirrored.counts ?? [];
  }

  /** A tenant that has never had a snapshot gets `snapshots.maxAge` from its first start to take one. */
  get snapshotTimes(): { lastMs: number | undefined; dueMs: number | undefined } {
    const { state, createdAt } = this.convergeContext.record;
    const lastMs = state.snapshot && Date.parse(state.snapshot.createdAt);
    const sinceMs = lastMs ?? (createdAt === undefined ? undefined : Date.parse(createdAt));
    const maxAge = this.options.tenant.snapshots?.maxAge;
    return { lastMs, dueMs: maxAge && sinceMs !== undefined ? sinceMs + maxAge.ms : undefined };
  }

  get unreadVolumeCount(): number | undefined {
    return this.convergeContext.record.state.snapshot?.unreadVolumeCount;
  }

  get queueDepth(): number {
    return this.controller?.subQueue.depth ?? 0;
  }

  /** Watches both clusters and retries whatever fails, until the signal is aborted. */
  async run(): Promise<void> {
    const { signal, virtual } = this.options;
    for (let failures = 1; !signal.aborted && !(await this.start()); failures++) {
      await pause(backoffMs(failures, START_RETRY), signal).catch(() => undefined);
    }
    const { controller } = this;
    if (!controller) return;
    this.recordWatch = this.watchRecord(controller);
    const nodes = controller.context.syncers.get(importId(NODES));
    const leaseRenewal = nodes?.syncSpec.heartbeat
      ? renewNodeLeases(
          virtual.client.cluster,
          () => nodes.copies.values(),
          (error) => this.fail(error),
          signal,
        )
      : undefined;
    const podOwner = controller.context.podOwner?.run();
    await Promise.all([controller.subQueue.drained(), leaseRenewal, podOwner, this.restartOnGrantChange()]);
    await this.convergeContext.record.writeBatch().catch((error: unknown) => this.fail(error));
  }

  /** Syncs the objects of the first lists, and resolves when nothing is left that can be done. */
  async once(): Promise<void> {
    if (!(await this.start())) return;
    await this.controller?.runUntilIdle();
    if (await this.controller?.context.podOwner?.replaceIfTerminating()) await this.controller?.runUntilIdle();
  }

  private async restartOnGrantChange(): Promise<void> {
    const { tenant, signal, onOutdated } = this.options;
    const onError = (error: unknown): void => this.fail(error);
    await waitForGrantChange(this.clusters, tenant, this.grants, { onError, signal });
    if (!signal.aborted) onOutdated?.('an optional RBAC permission has changed');
  }

  /** Checks the brake again when another process, such as `vcsync resume`, has changed the record. */
  private watchRecord(controller: MirrorController): WatchStatus {
    const { record } = this.convergeContext;
    const { host, signal } = this.options;
    const brakeState = (): string => {
      const { brake, identity, resumedAt } = record.state;
      return stableJson({ brake, identity, resumedAt });
    };
    let lastChecked = brakeState();
    return watchRecord(record, {
      cluster: host.client.cluster,
      watchTimeoutMs: host.watchTimeoutMs,
      description: 'its record',
      onChange: (wasReloaded) => {
        // One of our own writes may have hit a conflict, and so have read the other process's change before the watch.
        if (!wasReloaded && brakeState() === lastChecked) return;
        lastChecked = brakeState();
        controller.barrier.recheck();
      },
      onError: (error) => this.fail(error),
      signal,
    });
  }

  private async start(): Promise<boolean> {
    const { options, convergeContext, brake } = this;
    const { tenant, virtual, host, observer, rules } = options;
    let syncSpecs: readonly SyncSpec[];
    let apiAddress: TenantConfig['apiAddress'];
    let podOwner: PodOwner | undefined;
    try {
      const configured = await options.syncSpecs();
      const granted = await grantedSyncSpecs(this.clusters, tenant, configured);
      this.grants = { configured, granted };
      await convergeContext.record.load();
      if (options.olderHostView) brake.noteOlderView('host', options.olderHostView);
      if (!convergeContext.record.exists) await this.checkNamespace();
      apiAddress = await apiAddressOf(tenant, host.client.cluster);
      await recordMode(tenant, convergeContext);
      await brake.recordIdentity();
      // Only this replica's memory holds that cause so far, and the next leader must know it too.
      if (options.olderHostView) await brake.recordCauses();
      syncSpecs = await prepareCluster(granted, { ...options, convergeContext });
      if (!tenant.hostNamespaces && syncSpecs.some(({ kind }) => kind.resource === PODS))
        podOwner = new PodOwner({ ...options, brakeReason: () => brake.reasonToHoldWrites('host') });
      await podOwner?.prepare();
    } catch (error) {
      if (error instanceof InputError) throw error;
      this.fail(error);
      return false;
    }
    if (!apiAddress && syncSpecs.some(({ kind }) => kind.resource === PODS)) {
      observer.warned(
        "apiAddress is not set, so Pods cannot reach the tenant's API server; set apiAddress or apiService",
      );
    }
    const connections: Record<Side, ClusterConnection> = {
      host: { ...host, epoch: () => brake.epochOf('host') },
      virtual: {
        ...virtual,
        budget: this.budget,
        beforeList: async () => brake.readIdentity(),
        epoch: () => brake.epochOf('virtual'),
        onOlderView: (view) => brake.noteOlderView('virtual', view),
      },
    };
    this.controller = new MirrorController(
      { tenant: { ...tenant, apiAddress }, virtual: virtual.client, rules, converge: convergeContext, brake, podOwner },
      {
        ...options,
        syncSpecs,
        connections,
        fail: (error, about) => this.failOrRecreateNamespace(syncSpecs, error, about),
      },
    );
    const { context, subQueue } = this.controller;
    podOwner?.attach({ dependencies: context.syncers.dependencies, add: (key) => subQueue.add(key) });
    this.controller.start();
    return true;
  }

  private async checkNamespace(): Promise<void> {
    const { host, tenant } = this.options;
    const found = await host.client.cluster.get(NAMESPACES, { name: tenant.hostNamespace }).catch((error: unknown) => {
      // This RBAC permission is optional. Without it, the first write shows whether the namespace exists.
      if (lacksPermission(error)) return true;
      throw error;
    });
    if (!found) throw new Error(missingNamespaceMessage(host.client.cluster.label, tenant.hostNamespace));
  }

  /**
   * The tenant can delete a target namespace of `mappings`. It is then created again, and the failed import is retried.
   */
  private failOrRecreateNamespace(syncSpecs: readonly SyncSpec[], error: unknown, about?: string): void {
    const { cluster } = this.options.virtual.client;
    const missing = missingNamespace(error);
    if (
      this.options.mode === 'run' &&
      missing?.cluster === cluster.label &&
      mappedNamespaces(syncSpecs).has(missing.name)
    )
      createNamespace(cluster, missing.name).catch((cause: unknown) => this.fail(cause, about));
    else this.fail(error, about);
  }

  private fail(error: unknown, about?: string): void {
    if (this.options.signal.aborted) return;
    const missing = missingNamespace(error);
    this.options.observer.failed(
      missing ? missingNamespaceMessage(missing.cluster, missing.name) : explainError(error),
      about,
    );
  }
}

function missingNamespace(error: unknown): { cluster: string; name: string } | undefined {
  const isMissing = error instanceof ApiError && error.subject.kind === 'namespaces' && error.code === 404;
  return isMissing ? { cluster: error.cluster, name: error.subject.name ?? '' } : undefined;
}

function missingNamespaceMessage(cluster: string, namespace: string): string {
  return `${cluster} has no namespace ${namespace}; create it with: kubectl create namespace ${namespace}`;
}
