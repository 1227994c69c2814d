import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Observer } from '../converge/entry.js';
import type { TenantMirror } from '../mirror/tenant.js';
import { actionOf } from './report.js';

/** Labels are tenants, kinds and actions only, so the config bounds their number. */
export class Metrics {
  readonly registry = new Registry();
  private readonly objects: Counter<'tenant' | 'kind' | 'action'>;
  private readonly drift: Counter<'tenant' | 'kind'>;
  private readonly errors: Counter<'tenant'>;

  constructor(mirrors: ReadonlyMap<string, TenantMirror>) {
    const registers = [this.registry];
    this.objects = new Counter({
      name: 'vcsync_converged_total',
      help: 'Objects converged, by what that took.',
      labelNames: ['tenant', 'kind', 'action'],
      registers,
    });
    this.drift = new Counter({
      name: 'vcsync_drift_reverted_total',
      help: 'Corrections of drift.',
      labelNames: ['tenant', 'kind'],
      registers,
    });
    this.errors = new Counter({
      name: 'vcsync_errors_total',
      help: 'Errors that left work to be retried.',
      labelNames: ['tenant'],
      registers,
    });
    const gauge = (name: string, help: string, read: (mirror: TenantMirror) => number): Gauge =>
      new Gauge({
        ...{ name, help, registers, labelNames: ['tenant'] },
        collect() {
          this.reset();
          for (const [tenant, mirror] of mirrors) this.set({ tenant }, read(mirror));
        },
      });
    gauge('vcsync_queue_depth', 'Objects that wait for their turn.', (mirror) => mirror.queueDepth);
    gauge('vcsync_ready', 'Whether every cache is current.', (mirror) => Number(mirror.isReady));
    gauge('vcsync_brake_set', 'Whether deletes and overwrites are held back.', (mirror) =>
      Number(mirror.brake.reason !== undefined),
    );
  }

  /** Those of the process cost a little CPU when idle, so they are gathered only where they are served. */
  includeProcess(): void {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 1000 });
  }

  counting(tenant: string, inner: Observer): Observer {
    return {
      ...inner,
      converged: (entry) => {
        this.objects.inc({
          tenant,
          kind: entry.kind,
          action: entry.outcome.waiting === undefined ? (actionOf(entry) ?? 'none') : 'wait',
        });
        if (entry.outcome.change?.drift !== undefined) this.drift.inc({ tenant, kind: entry.kind });
        inner.converged(entry);
      },
      failed: (message, about) => {
        this.errors.inc({ tenant });
        inner.failed(message, about);
      },
    };
  }
}
