import { backoffMs } from '../../queue/backoff.js';
import { numberAt } from '../../json/value.js';
import { onAbort, pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import type { OlderView } from '../../kube/informer/revision-history.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { LEASES } from '../../mirror/resources.js';
import { requesterOf, holderOf, renewalOf, LeaseWriter } from './lease.js';
import type { LeaseBalancer } from './lease-balancer.js';
import { LeaseRevisions } from './lease-revisions.js';
import { readClocks, HeldLease, type ClockReading } from './held-lease.js';

export interface LeaderElectionOptions {
  readonly tenant: string;
  readonly cluster: Cluster;
  readonly name: ObjectName;
  readonly durationMs: number;
  readonly watchTimeoutMs: number;
  readonly balancer: LeaseBalancer;
  /** Serves the tenant. It must resolve after the Lease starts draining and the running work has ended. */
  readonly lead: (heldLease: HeldLease) => Promise<void>;
  /** Called before `lead` if the host has gone back to an older revision since this replica last saw the Lease. */
  readonly onOlderView?: (view: OlderView) => void;
  readonly log: (message: string) => void;
  readonly onError: (message: string) => void;
}

/** Replicas try to take a free Lease after a random delay up to this, so that the tenants are spread over them. */
const JITTER_MS = 200;
/** How long other replicas leave a free Lease to the replica that requested it. */
const REQUESTER_GRACE_MS = 1_000;
const RETRY = { baseMs: 100, capMs: 2_000 };

/**
 * Elects the replica that serves one tenant. The holder renews after a third of the Lease's duration, and stops writing
 * after two thirds, so its last writes have time to arrive. The other replicas count the whole duration from when they
 * saw the last renewal, so no two clocks are ever compared.
 */
export class LeaderElection {
  private readonly informer: Informer;
  private readonly cluster: Cluster;
  private readonly writer: LeaseWriter;
  private readonly identity: string;
  private readonly revisions: LeaseRevisions;
  private lastRenewal: string | undefined;
  /** When the Lease may be taken, by the monotonic clock. */
  private freeAtMs = 0;
  private heldLease: HeldLease | undefined;
  private wakeUp = new AbortController();

  constructor(private readonly options: LeaderElectionOptions) {
    const { cluster, name, durationMs, balancer, watchTimeoutMs, onError } = options;
    this.identity = balancer.identity;
    this.revisions = new LeaseRevisions(this.identity);
    this.cluster = cluster.withScope({ signal: cluster.closed, priorityTimeoutMs: Math.max(durationMs / 6, 1_000) });
    this.writer = new LeaseWriter(this.cluster, name, this.identity);
    this.informer = new Informer({
      cluster,
      resource: LEASES,
      namespace: name.namespace,
      watchTimeoutMs,
      fieldSelector: `metadata.name=${name.name}`,
      transform: (lease) => ({ ...lease, metadata: { ...lease.metadata, managedFields: undefined } }),
      onChange: () => this.observeLease(),
      onState: (state) => {
        if (state.phase === 'failing') onError(explainError(state.error));
        this.wakeUp.abort();
      },
    });
  }

  /** Whether the watch of the Lease is running, so that this replica would notice a free Lease. */
  get isWatching(): boolean {
    return this.informer.state.phase === 'watching';
  }

  /** Takes part in the election until the signal aborts, and then releases the Lease. */
  async run(signal: AbortSignal): Promise<void> {
    const { tenant, balancer, onError } = this.options;
    const stopped = (): boolean => signal.aborted;
    this.informer.start(signal);
    for (let failures = 0; !stopped();) {
      try {
        await this.acquireOrWait(signal);
        failures = 0;
      } catch (error) {
        if (stopped()) break;
        if (!hasCode(error, 409)) onError(`the Lease of ${tenant}: ${explainError(error)}`);
        await pause(backoffMs(++failures, RETRY), signal).catch(() => undefined);
        await this.reread().catch(() => undefined);
      }
    }
    balancer.setOwner(tenant, undefined);
  }

  private get lease(): KubeObject | undefined {
    return this.informer.get(keyOf(this.options.name));
  }

  private async acquireOrWait(signal: AbortSignal): Promise<void> {
    const { tenant, balancer, durationMs } = this.options;
    const { lease, identity } = this;
    const waitMs = this.informer.hasSynced ? this.freeAtMs - performance.now() : durationMs;
    if (waitMs <= 0) {
      const sentAt = readClocks();
      const { taken, olderView } = await this.revisions.checkTake(async () => this.writer.take(lease, durationMs));
      if (olderView) this.options.onOlderView?.(olderView);
      this.observeLease(taken);
      await this.leadWhileHeld(taken, sentAt, signal);
    } else if (lease && holderOf(lease) && !requesterOf(lease) && balancer.shouldRequest(tenant)) {
      balancer.setOwner(tenant, identity);
      this.observeLease(await this.writer.request(lease));
    } else {
      this.wakeUp = new AbortController();
      // Limit the wait. Another writer can set a duration that overflows the timer, which would then fire at once.
      await pause(Math.min(waitMs, durationMs), signal, this.wakeUp.signal).catch(() => undefined);
    }
  }

  private async leadWhileHeld(taken: KubeObject, sentAt: ClockReading, signal: AbortSignal): Promise<void> {
    const { durationMs, lead, log, onError } = this.options;
    const heldLease = (this.heldLease = new HeldLease((durationMs * 2) / 3, sentAt));
    const unlink = onAbort([signal], () => heldLease.startDraining('this replica is leaving the election'));
    this.observeLease();
    log('took the Lease');
    void this.keepRenewing(taken, heldLease);
    await lead(heldLease);
    unlink();
    this.heldLease = undefined;
    if (heldLease.ended.aborted) onError(`stopped writing: ${explainError(heldLease.ended.reason)}`);
    const isHeld = !heldLease.ended.aborted;
    heldLease.end('the Lease was given up');
    if (!isHeld) return;
    this.observeLease(await this.writer.release(taken));
    log('gave up the Lease');
  }

  private async keepRenewing(taken: KubeObject, heldLease: HeldLease): Promise<void> {
    const { durationMs } = this.options;
    for (let waitMs = durationMs / 3; ;) {
      try {
        await pause(waitMs, heldLease.ended);
        heldLease.assertHeld();
        const sentAt = readClocks();
        const renewed = await this.writer.renew(taken);
        heldLease.extend(sentAt);
        this.observeLease(renewed);
        waitMs = durationMs / 3;
      } catch (error) {
        if (hasCode(error, 404, 422)) heldLease.end('the Lease was taken or deleted');
        if (heldLease.ended.aborted) return;
        waitMs = durationMs / 30;
      }
    }
  }

  /** Reads the Lease live after a failed write, because a stalled watch may have left the cache out of date. */
  private async reread(): Promise<void> {
    const lease = await this.cluster.get(LEASES, this.options.name);
    if (this.lease && lease?.metadata.uid !== this.lease.metadata.uid) this.informer.relist();
    this.observeLease(lease);
  }

  /** Processes the newest state of the Lease, from the watch or from the response to a request. */
  private observeLease(answer?: KubeObject): void {
    if (answer) this.informer.observe(answer);
    const { lease, identity, heldLease } = this;
    const [holder, requester] = [holderOf(lease), requesterOf(lease)];
    this.revisions.observe(answer ?? lease);
    this.options.balancer.setOwner(this.options.tenant, requester ?? holder);
    if (holder !== identity) heldLease?.end('the Lease was taken or deleted');
    else if (requester !== undefined) heldLease?.startDraining('another replica has requested the Lease');
    const renewal = lease && renewalOf(lease);
    // A deleted Lease does not become free sooner, because its holder needs time to notice the deletion.
    if (lease && renewal !== this.lastRenewal) this.freeAtMs = performance.now() + this.msUntilFree(lease);
    this.lastRenewal = renewal;
    this.wakeUp.abort();
  }

  private msUntilFree(lease: KubeObject): number {
    const [holder, requester] = [holderOf(lease), requesterOf(lease)];
    if (holder === this.identity) return 0;
    const heldMs = holder === undefined ? 0 : (numberAt(lease, 'spec', 'leaseDurationSeconds') ?? 0) * 1000;
    if (requester === undefined) return heldMs + Math.random() * JITTER_MS;
    return heldMs + (requester === this.identity ? 0 : REQUESTER_GRACE_MS);
  }
}
