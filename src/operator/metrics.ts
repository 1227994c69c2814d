import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { KubeObject } from '../kube/object.js';
import type { TenantClass } from './api/tenant-class.js';
import { conditionOf } from './controller/conditions.js';
import type { TenantController } from './controller/controller.js';

type Sample = readonly [labels: Record<string, string>, value: number | boolean];

/** `namespace` is not used as a label, because Prometheus sets it to the operator's own namespace. */
const TENANT_LABELS = ['tenant_namespace', 'tenant'];
const labelsOf = ({ metadata }: KubeObject): Sample[0] => ({
  tenant_namespace: metadata.namespace ?? '',
  tenant: metadata.name,
});

function faultSamples(object: Parameters<typeof conditionOf>[0], labels: Sample[0]): Sample[] {
  const stalled = conditionOf(object, 'Stalled');
  return stalled?.status === 'True' ? [[{ ...labels, reason: stalled.reason ?? '' }, 1]] : [];
}

/** Each gauge is read from the cached objects, so it has series only on the leader. */
const GAUGES: Record<string, [help: string, labels: string[], read: (controller: TenantController) => Sample[]]> = {
  tenant_ready: [
    "Whether the Tenant's Ready condition is true.",
    TENANT_LABELS,
    ({ tenants }) => tenants.map((one) => [labelsOf(one), conditionOf(one, 'Ready')?.status === 'True']),
  ],
  tenant_sleeping: [
    'Whether the Tenant asks to sleep.',
    TENANT_LABELS,
    ({ tenants }) => tenants.map((one) => [labelsOf(one), one.spec.sleep === true]),
  ],
  tenant_problems: [
    "The problems that the tenant's syncer has recorded.",
    TENANT_LABELS,
    ({ tenants }) => tenants.map((one) => [labelsOf(one), one.status?.problems?.total ?? 0]),
  ],
  tenant_stalled: [
    'Is 1 for each Tenant that has a fault, with its reason.',
    [...TENANT_LABELS, 'reason'],
    ({ tenants }) => tenants.flatMap((one) => faultSamples(one, labelsOf(one))),
  ],
  class_stalled: [
    'Is 1 for each TenantClass that is invalid or whose rollout has stopped, with the reason.',
    ['class', 'reason'],
    ({ watches }) =>
      [...watches.classes.values()].flatMap((one: TenantClass) => faultSamples(one, { class: one.metadata.name })),
  ],
};

export class OperatorMetrics {
  readonly registry = new Registry();
  readonly renders = this.counter('renders', 'Runs of Helm.');
  readonly errors = this.counter('errors', 'Errors that left work to be retried.');
  readonly writes = this.counter('writes', 'Attempts at a write, dry runs among them.', ['verb', 'outcome']);

  /** `leading` returns undefined on a standby replica. */
  constructor(leading: () => TenantController | undefined) {
    this.gauge('leader', 'Whether this replica holds the Lease.', [], () => [[{}, leading() !== undefined]]);
    for (const [name, [help, labels, read]] of Object.entries(GAUGES)) {
      this.gauge(name, help, labels, () => {
        const controller = leading();
        return controller ? read(controller) : [];
      });
    }
  }

  addProcessMetrics(): void {
    collectDefaultMetrics({ register: this.registry, eventLoopMonitoringPrecision: 1000 });
  }

  private counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: `vcsync_operator_${name}_total`, help, labelNames, registers: [this.registry] });
  }

  private gauge(name: string, help: string, labelNames: string[], read: () => Sample[]): void {
    const collect = (): void => {
      gauge.reset();
      for (const [labels, value] of read()) gauge.set(labels, Number(value));
    };
    const registers = [this.registry];
    const gauge: Gauge = new Gauge({ name: `vcsync_operator_${name}`, help, labelNames, registers, collect });
  }
}
