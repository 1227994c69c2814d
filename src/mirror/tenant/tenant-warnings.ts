import type { Observer } from '../../converge/observer.js';
import { reportWarning } from '../../converge/report/reporter.js';
import type { TenantContext } from '../tenant-context.js';

const RECORD_FULL =
  "so many objects are refused or blocked that the tenant's record is full, and further ones get no Event; " +
  'run vcsync status to see them all, and correct or delete some';

/** Reports what concerns a whole tenant: a limit that was passed, a full record, and the deletion brake. */
export class TenantWarnings {
  private wasRecordFull: boolean;
  private loggedBrakeReason: string | undefined;

  /** A record that is already full at the start is logged, and gets no second Event. */
  constructor(
    private readonly context: TenantContext,
    private readonly observer: Observer,
  ) {
    this.wasRecordFull = context.converge.record.isFull;
    if (this.wasRecordFull) observer.warned(RECORD_FULL);
  }

  async reportLimit(message: string): Promise<void> {
    const { brake, converge } = this.context;
    await reportWarning(brake.kubeSystemNamespace, { reason: 'LimitExceeded', message }, converge);
  }

  /** Reports the record when it has become full. */
  async checkRecord(): Promise<void> {
    const { wasRecordFull } = this;
    this.wasRecordFull = this.context.converge.record.isFull;
    if (!this.wasRecordFull || wasRecordFull) return;
    this.observer.warned(RECORD_FULL);
    await this.reportLimit(RECORD_FULL);
  }

  /** Logs the brake's reason when it has changed. */
  checkBrake(): void {
    const { reason } = this.context.brake;
    if (reason !== undefined && reason !== this.loggedBrakeReason) this.observer.warned(reason);
    this.loggedBrakeReason = reason;
  }
}
