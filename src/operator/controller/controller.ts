import { EventRecorder } from '../../converge/report/events.js';
import { equal } from '../../json/value.js';
import { pause, unlessAborted } from '../../kube/abort.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { keyOf } from '../../kube/object.js';
import { backoffMs } from '../../queue/backoff.js';
import { WorkQueue } from '../../queue/queue.js';
import type { SubQueue } from '../../queue/sub-queue.js';
import { StaleError } from '../../converge/executor.js';
import type { Observer } from '../../converge/observer.js';
import type { TenantClass } from '../api/tenant-class.js';
import type { Tenant } from '../api/tenant.js';
import { ClassRollouts } from './class-rollouts.js';
import { TenantState, type OperatorContext } from './context.js';
import { deleteTenant } from './delete-tenant.js';
import { reconcileTenant } from './reconcile-tenant.js';
import { TenantHandle } from './tenant-handle.js';
import { interimStatusFor } from './tenant-status.js';
import { TenantVersions } from './tenant-versions.js';
import { OperatorWatches } from './watches.js';

const CONCURRENCY = 12;
/** A reconcile that takes longer goes on without its worker, so that slow Tenants cannot occupy all workers. */
const MAX_WORKER_HOLD_MS = 3_000;
/** Changes of status come in bursts. Each burst causes one reconcile. */
const STATUS_DELAY_MS = 200;
const RECORD_DELAY_MS = 1_000;
const OUTDATED_POLL_MS = 5_000;
const RETRY = { baseMs: 250, capMs: 60_000 };

export interface ControllerOptions extends Omit<OperatorContext, 'watches' | 'events'> {
  readonly observer: Observer;
  /** After this aborts, no reconcile starts. */
  readonly signal: AbortSignal;
}

/** Reconciles every Tenant and TenantClass, for as long as this replica is the leader. */
export class TenantController {
  readonly watches: OperatorWatches;
  private readonly context: OperatorContext;
  private readonly states = new Map<string, TenantState>();
  private readonly versions: TenantVersions;
  private readonly rollouts: ClassRollouts;
  private readonly tenantQueue: SubQueue;
  private readonly classQueue: SubQueue;
  private readonly running = new Map<string, { readonly ended: Promise<void>; isDueAgain: boolean }>();
  private readonly failures = new Map<string, number>();

  constructor(private readonly options: ControllerOptions) {
    const { client, observer, signal } = options;
    const onError = (error: unknown, key?: string): void => observer.failed(explainError(error), key);
    const queue = new WorkQueue({ concurrency: CONCURRENCY });
    const common = { onError: (key: string, error: unknown) => onError(error, key), signal };
    const groupOf = (key: string): string => key.replace(/\/.*/, '');
    this.tenantQueue = queue.subQueue({
      name: 'tenants',
      work: async (key) => this.startReconcile(key),
      groupOf,
      ...common,
    });
    this.classQueue = queue.subQueue({
      name: 'classes',
      work: async (name) => this.reconcileClass(name),
      groupOf,
      ...common,
    });
    this.versions = new TenantVersions(client.cluster);
    this.watches = new OperatorWatches(client.cluster, {
      onTenant: (before, after) => this.onTenant(before, after),
      onClass: (before, after) => this.onClass(before, after),
      onNamespace: (name) => this.enqueueNamespace(name, 0),
      onRecord: (namespace) => this.enqueueNamespace(namespace, RECORD_DELAY_MS),
      onReleaseObject: (key, change) => this.onReleaseObject(key, change),
      onError: (message) => observer.failed(message),
    });
    const events = new EventRecorder(client.cluster, { onError, retriesUntil: signal });
    this.context = { ...options, watches: this.watches, events };
    this.rollouts = new ClassRollouts(this.context, this.states);
  }

  get tenants(): Tenant[] {
    return [...this.watches.tenants.values()] as Tenant[];
  }

  /** Resolves when the signal has aborted and no reconcile is running. */
  async run(): Promise<void> {
    const { signal, log } = this.options;
    await unlessAborted(this.watches.synced, signal).catch(() => undefined);
    for (const { metadata } of this.tenants) this.tenantQueue.add(keyOf(metadata));
    for (const { metadata } of this.watches.classes.values()) this.classQueue.add(metadata.name);
    await this.tenantQueue.idle();
    await this.runningReconciles();
    if (!signal.aborted) log.info({ tenants: this.watches.tenants.size }, 'caught up');
    await Promise.all([this.tenantQueue.drained(), this.classQueue.drained()]);
    await this.runningReconciles();
  }

  private async runningReconciles(): Promise<void> {
    await Promise.all([...this.running.values()].map(async ({ ended }) => ended));
  }

  private onTenant(before: Tenant | undefined, after: Tenant | undefined): void {
    this.versions.note(before, after);
    for (const tenant of [before, after]) if (tenant) this.classQueue.addAfter(tenant.spec.className, STATUS_DELAY_MS);
    const [one, other] = [before, after].map((tenant) => {
      const { generation, deletionTimestamp, finalizers } = tenant?.metadata ?? {};
      return { generation, deletionTimestamp, finalizers };
    });
    // A write of the status needs no reconcile.
    if (!equal(one, other)) this.tenantQueue.add(keyOf(((after ?? before) as Tenant).metadata));
  }

  private onClass(before: TenantClass | undefined, after: TenantClass | undefined): void {
    if (before?.metadata.generation === after?.metadata.generation) return;
    const { name } = ((after ?? before) as TenantClass).metadata;
    this.classQueue.add(name);
    for (const { metadata } of this.rollouts.tenantsOf(name)) this.tenantQueue.add(keyOf(metadata));
  }

  private enqueueNamespace(namespace: string, delayMs: number): void {
    for (const { metadata } of this.watches.tenants.values())
      if (metadata.namespace === namespace) this.tenantQueue.addAfter(keyOf(metadata), delayMs);
  }

  private onReleaseObject(key: string, change: 'drift' | 'status'): void {
    const state = this.states.get(key);
    if (!state) return;
    if (change === 'drift') state.mayHaveDrifted = true;
    this.tenantQueue.addAfter(key, STATUS_DELAY_MS);
  }

  private async reconcileClass(name: string): Promise<{ requeueAfterMs?: number }> {
    await unlessAborted(this.watches.synced, this.options.signal);
    const { dueTenants, requeueAfterMs } = await this.rollouts.reconcile(name);
    for (const key of dueTenants) this.tenantQueue.add(key);
    return { requeueAfterMs };
  }

  private async startReconcile(key: string): Promise<undefined> {
    await unlessAborted(this.watches.synced, this.options.signal);
    const current = this.running.get(key);
    if (current) {
      current.isDueAgain = true;
      return;
    }
    const finished = new AbortController();
    const ended = this.reconcile(key).finally(() => {
      if (this.running.get(key)?.isDueAgain) this.tenantQueue.add(key);
      this.running.delete(key);
      finished.abort();
    });
    this.running.set(key, { ended, isDueAgain: false });
    await pause(MAX_WORKER_HOLD_MS, finished.signal).catch(() => undefined);
  }

  /** It never throws. An error becomes the Tenant's fault, and is retried. */
  private async reconcile(key: string): Promise<void> {
    const tenant = this.watches.tenants.get(key) as Tenant | undefined;
    const { uid = '', deletionTimestamp } = tenant?.metadata ?? {};
    if (this.states.get(key)?.uid !== uid) for (const table of [this.states, this.failures]) table.delete(key);
    if (!tenant) return;
    const state = this.states.get(key) ?? new TenantState(uid);
    this.states.set(key, state);
    const handle = new TenantHandle(tenant, state, this.context);
    try {
      if (await this.versions.isOutdated(tenant)) {
        this.options.observer.failed('the host shows an earlier state of this Tenant, so nothing is applied', key);
        handle.requeueAfter(OUTDATED_POLL_MS);
      } else await (deletionTimestamp ? deleteTenant(handle) : reconcileTenant(handle, this.rollouts));
      this.failures.delete(key);
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      handle.requeueAfter(backoffMs(failures, RETRY));
      const isRace = failures <= 2 && (error instanceof StaleError || hasCode(error, 404, 409));
      if (!isRace && !this.options.signal.aborted) await this.reportError(handle, error);
    }
    if (handle.requeueAfterMs !== undefined) this.tenantQueue.addAfter(key, handle.requeueAfterMs);
  }

  private async reportError(handle: TenantHandle, error: unknown): Promise<void> {
    const { observer } = this.options;
    const message = explainError(error);
    observer.failed(message, handle.key);
    const reason = handle.tenant.metadata.deletionTimestamp ? 'DeletionFailed' : 'ReconcileFailed';
    await handle
      .setStatus(interimStatusFor(handle.tenant, { is: 'failed', reason, message }))
      .catch((cause: unknown) => observer.failed(explainError(cause), handle.key));
  }
}
