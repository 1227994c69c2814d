import { executeOrThrow } from '../../converge/executor.js';
import { keyOf, type Resource } from '../../kube/object.js';
import { Release } from '../../release/release.js';
import { DEPLOYMENTS } from '../../release/workload-resources.js';
import { TENANTS } from '../api/resources.js';
import type { Tenant, TenantStatus } from '../api/tenant.js';
import { ReleaseStore } from '../install/applied-release.js';
import { ReleaseBundle } from '../install/release-bundle.js';
import { conditionOf, writeStatus } from './conditions.js';
import type { OperatorContext, TenantState } from './context.js';
import { findSnapshotHold, type SnapshotHold } from './snapshot-hold.js';

/** A stored format. */
export const TENANT_FINALIZER = 'vcsync.io/release';

/** One Tenant during one reconcile: its release, and the writes to the Tenant object itself. */
export class TenantHandle {
  readonly key: string;
  readonly release: Release;
  readonly store: ReleaseStore;
  readonly bundle: ReleaseBundle;
  /** The soonest time at which something is due that no watch event announces. */
  requeueAfterMs: number | undefined;
  /** Set if a snapshot command has begun during this reconcile, and a patch was therefore not sent. */
  lateHold: SnapshotHold | undefined;

  constructor(
    /** Its spec and generation stay the same for the whole reconcile, even if the object is edited meanwhile. */
    public tenant: Tenant,
    readonly state: TenantState,
    readonly context: OperatorContext,
  ) {
    const { namespace, observerFor } = context;
    const client = context.client.usedBy({
      ...context.client.cluster.scope,
      beforePatch: async (resource) => this.requireNoHold(resource),
    });
    this.key = keyOf(tenant.metadata);
    this.release = new Release(client.cluster, tenant.metadata.namespace ?? '', tenant.metadata.name);
    this.store = new ReleaseStore(this.release, namespace);
    this.bundle = new ReleaseBundle({
      release: this.release,
      client,
      record: this.store.record,
      backoff: state.backoff,
      observer: observerFor(this.key),
    });
  }

  get hasFinalizer(): boolean {
    return this.tenant.metadata.finalizers?.includes(TENANT_FINALIZER) ?? false;
  }

  requeueAfter(ms: number): void {
    this.requeueAfterMs = Math.min(Math.max(0, ms), this.requeueAfterMs ?? Infinity);
  }

  async emit(type: 'Normal' | 'Warning', reason: string, message: string): Promise<void> {
    this.context.log[type === 'Normal' ? 'info' : 'warn']({ tenant: this.key, reason }, message);
    await this.context.events.emit(this.tenant, { type, reason, message });
  }

  /** A fault that the stored status does not show yet also gets an Event, so a restart repeats none. */
  async setStatus(status: TenantStatus): Promise<void> {
    const [before, after] = [this.tenant, { ...this.tenant, status }].map((one) => conditionOf(one, 'Stalled'));
    const written = await writeStatus(this.release.host, TENANTS, this.tenant, status);
    this.context.watches.tenants.observe(written);
    this.tenant = { ...this.tenant, status: written.status };
    if (after?.status === 'True' && (before?.reason !== after.reason || before?.message !== after.message))
      await this.emit('Warning', after.reason ?? '', after.message ?? '');
  }

  /** Throws a conflict if the object has changed since it was last seen. */
  async setFinalizer(wanted: 'present' | 'absent'): Promise<void> {
    if (this.hasFinalizer === (wanted === 'present')) return;
    const { tenants } = this.context.watches;
    const cached = tenants.get(this.key);
    const { metadata } = cached?.metadata.uid === this.state.uid ? cached : this.tenant;
    const others = (metadata.finalizers ?? []).filter((finalizer) => finalizer !== TENANT_FINALIZER);
    const finalizers = wanted === 'present' ? [...others, TENANT_FINALIZER] : others;
    const body = { metadata: { resourceVersion: metadata.resourceVersion, finalizers } };
    const operation = { do: 'patch', name: metadata, patch: { type: 'merge', body } } as const;
    const written = await executeOrThrow({ cluster: this.release.host, resource: TENANTS, operation });
    if (written && wanted === 'present') tenants.observe(written);
    this.tenant = { ...this.tenant, metadata: { ...this.tenant.metadata, finalizers } };
  }

  /**
   * Keeps a patch from undoing a snapshot command's scaling. If the command scaled the workload before we read it, its
   * ConfigMap is found here. If it scaled afterwards, the patch has an old resourceVersion and conflicts.
   */
  private async requireNoHold({ group }: Resource): Promise<void> {
    if (group !== DEPLOYMENTS.group) return;
    const hold = await findSnapshotHold(this.release);
    if (!hold) return;
    this.lateHold = hold;
    throw new Error(hold.message);
  }
}
