import type { Logger } from 'pino';
import { BackoffTracker } from '../../converge/backoff-tracker.js';
import type { ClusterClient } from '../../converge/cluster-client.js';
import type { Observer } from '../../converge/observer.js';
import type { EventRecorder } from '../../converge/report/events.js';
import { systemClock } from '../../queue/clock.js';
import type { InstalledRelease } from '../api/values.js';
import type { Fault } from '../fault.js';
import type { Chart } from '../install/chart.js';
import type { OperatorWatches } from './watches.js';

/** What every reconcile shares while this replica is the leader. */
export interface OperatorContext {
  /** It refuses to write once the Lease is lost. */
  readonly client: ClusterClient;
  /** The operator's own namespace. */
  readonly namespace: string;
  readonly chart: Chart;
  readonly watches: OperatorWatches;
  readonly events: EventRecorder;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly observerFor: (tenantKey: string) => Observer;
  readonly onRender: () => void;
}

/** A fault, and when to try again. */
export interface FailedAttempt extends Fault {
  readonly failures: number;
  readonly retryAtMs: number;
}

/** What the operator remembers of one Tenant between reconciles. Losing it only costs a few reads. */
export class TenantState {
  /** A summary of the stored manifests. Undefined until it has been read, and while the Tenant has none. */
  applied: { readonly inputs: string; readonly isAsleep: boolean; readonly installed: InstalledRelease } | undefined;
  /** Whether an object of the bundle may have changed since it was last compared with its manifest. */
  mayHaveDrifted = true;
  /** When a correction that the engine has held back is due. */
  repairAtMs = Infinity;
  /** The change that could not be rendered, or that the host would not accept. */
  rejected: (FailedAttempt & { readonly inputs: string }) | undefined;
  /** The last apply of the stored manifests, if it failed. */
  failedApply: FailedAttempt | undefined;
  /** Since when a step of a sleep has been waiting. */
  waitingSinceMs: number | undefined;
  readonly backoff = new BackoffTracker(systemClock);

  constructor(readonly uid: string) {}
}
