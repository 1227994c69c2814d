import { backoffMs } from '../../queue/backoff.js';
import { numberAt, textAt } from '../../json/value.js';
import { onAbort, pause } from '../../kube/abort.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explain, hasCode } from '../../kube/errors.js';
import { Informer } from '../../kube/informer/informer.js';
import { keyOf, type KubeObject, type ObjectName } from '../../kube/object.js';
import { LEASES } from '../../mirror/resources.js';
import { askerOf, holderOf, LeaseWriter } from './lease.js';
import type { Spread } from './spread.js';
import { now, Term, type Moment } from './term.js';

export interface ElectionOptions {
  readonly tenant: string;
  readonly cluster: Cluster;
  readonly name: ObjectName;
  readonly durationMs: number;
  readonly watchTimeoutMs: number;
  readonly spread: Spread;
  /** Serves the tenant. It resolves once the term is ending and the work in hand has ended. */
  readonly lead: (term: Term) => Promise<void>;
  readonly log: (message: string) => void;
  readonly onError: (message: string) => void;
}

/** Replicas go for a free Lease at random moments within this, so that each wins its share. */
const SCATTER_MS = 200;
/** How long a free Lease is left to the replica that asked for it. */
const COURTESY_MS = 1_000;
const RETRY = { baseMs: 100, capMs: 2_000 };

/**
 * This replica's part in the choice of who serves one tenant. The holder renews after a third of the Lease's duration
 * and stops writing after two thirds, which leaves a third for its last writes to land. The others count the whole
 * duration from when they saw the last renewal, so no two clocks are ever compared.
 */
export class Election {
  private readonly informer: Informer;
  private readonly cluster: Cluster;
  private readonly writer: LeaseWriter;
  private readonly identity: string;
  private lastRenewal: string | undefined;
  /** By the monotonic clock. */
  private freeAtMs = 0;
  private term: Term | undefined;
  private news = new AbortController();

  constructor(private readonly options: ElectionOptions) {
    const { cluster, name, durationMs, spread, watchTimeoutMs, onError } = options;
    this.identity = spread.identity;
    this.cluster = cluster.usedBy({ signal: cluster.closed, urgentWithinMs: Math.max(durationMs / 6, 1_000) });
    this.writer = new LeaseWriter(this.cluster, name, this.identity);
    this.informer = new Informer({
      cluster,
      resource: LEASES,
      namespace: name.namespace,
      watchTimeoutMs,
      fieldSelector: `metadata.name=${name.name}`,
      transform: (lease) => ({ ...lease, metadata: { ...lease.metadata, managedFields: undefined } }),
      onChange: () => this.see(),
      onState: (state) => {
        if (state.phase === 'failing') onError(explain(state.error));
        this.news.abort();
      },
    });
  }

  /** Whether this replica would learn that the Lease is free. */
  get isWatching(): boolean {
    return this.informer.state.phase === 'watching';
  }

  /** Ends at the signal, with the Lease given up. */
  async run(signal: AbortSignal): Promise<void> {
    const { tenant, spread, onError } = this.options;
    const stopped = (): boolean => signal.aborted;
    this.informer.start(signal);
    for (let failures = 0; !stopped();) {
      try {
        await this.step(signal);
        failures = 0;
      } catch (error) {
        if (stopped()) break;
        if (!hasCode(error, 409)) onError(`the Lease of ${tenant}: ${explain(error)}`);
        await pause(backoffMs(++failures, RETRY), signal).catch(() => undefined);
        await this.reread().catch(() => undefined);
      }
    }
    spread.note(tenant, undefined);
  }

  private get lease(): KubeObject | undefined {
    return this.informer.get(keyOf(this.options.name));
  }

  private async step(signal: AbortSignal): Promise<void> {
    const { tenant, spread, durationMs } = this.options;
    const { lease, identity } = this;
    const waitMs = this.informer.filled ? this.freeAtMs - performance.now() : durationMs;
    if (waitMs <= 0) {
      const sentAt = now();
      const taken = await this.writer.take(lease, durationMs);
      this.see(taken);
      await this.hold(taken, sentAt, signal);
    } else if (lease && holderOf(lease) && !askerOf(lease) && spread.shouldAskFor(tenant)) {
      spread.note(tenant, identity);
      this.see(await this.writer.ask(lease));
    } else {
      this.news = new AbortController();
      // Whoever writes the Lease can give it a duration that overflows a timer, which would then fire at once.
      await pause(Math.min(waitMs, durationMs), signal, this.news.signal).catch(() => undefined);
    }
  }

  private async hold(taken: KubeObject, sentAt: Moment, signal: AbortSignal): Promise<void> {
    const { durationMs, lead, log, onError } = this.options;
    const term = (this.term = new Term((durationMs * 2) / 3, sentAt));
    const unlink = onAbort([signal], () => term.windDown());
    this.see();
    log('took the Lease');
    void this.keepRenewing(taken, term);
    await lead(term);
    unlink();
    this.term = undefined;
    if (term.over.aborted) onError(`stopped writing: ${explain(term.over.reason)}`);
    const isHeld = !term.over.aborted;
    term.close('the Lease was given up');
    if (!isHeld) return;
    this.see(await this.writer.release(taken));
    log('gave up the Lease');
  }

  private async keepRenewing(taken: KubeObject, term: Term): Promise<void> {
    const { durationMs } = this.options;
    for (let waitMs = durationMs / 3; ;) {
      try {
        await pause(waitMs, term.over);
        term.check();
        const sentAt = now();
        const renewed = await this.writer.renew(taken);
        term.extend(sentAt);
        this.see(renewed);
        waitMs = durationMs / 3;
      } catch (error) {
        if (hasCode(error, 404, 422)) term.close('the Lease was taken or deleted');
        if (term.over.aborted) return;
        waitMs = durationMs / 30;
      }
    }
  }

  /** After a failed write, the cache may be behind a watch that has gone mute. */
  private async reread(): Promise<void> {
    const lease = await this.cluster.get(LEASES, this.options.name);
    if (this.lease && lease?.metadata.uid !== this.lease.metadata.uid) this.informer.relist();
    this.see(lease);
  }

  /** Takes in the newest state of the Lease, from the watch or from an answer. */
  private see(answer?: KubeObject): void {
    if (answer) this.informer.observe(answer);
    const { lease, identity, term } = this;
    const [holder, asker] = [holderOf(lease), askerOf(lease)];
    this.options.spread.note(this.options.tenant, asker ?? holder);
    if (holder !== identity) term?.close('the Lease was taken or deleted');
    else if (asker !== undefined) term?.windDown();
    // A Lease that was deleted under its holder is not free before that holder has had time to notice.
    const renewal = lease && JSON.stringify([holder, textAt(lease, 'spec', 'renewTime')]);
    if (lease && renewal !== this.lastRenewal) this.freeAtMs = performance.now() + this.patienceWith(lease);
    this.lastRenewal = renewal;
    this.news.abort();
  }

  private patienceWith(lease: KubeObject): number {
    const [holder, asker] = [holderOf(lease), askerOf(lease)];
    if (holder === this.identity) return 0;
    const heldMs = holder === undefined ? 0 : (numberAt(lease, 'spec', 'leaseDurationSeconds') ?? 0) * 1000;
    if (asker === undefined) return heldMs + Math.random() * SCATTER_MS;
    return heldMs + (asker === this.identity ? 0 : COURTESY_MS);
  }
}
