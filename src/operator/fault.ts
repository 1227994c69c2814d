import type { RefusalReason } from './api/refusal.js';

export type FaultReason =
  | RefusalReason
  | 'ClassNotFound'
  | 'NamespaceTerminating'
  | 'InvalidValues'
  | 'ReleaseExists'
  | 'AdoptionRefused'
  | 'ApplyRefused'
  | 'ApplyFailed'
  | 'ReconcileFailed'
  | 'DeletionFailed';

/** Why the operator does not do what a Tenant asks. It becomes a condition, an Event and a metric. */
export interface Fault {
  readonly reason: FaultReason;
  /** Names the cause and what to do. It holds no secret value. */
  readonly message: string;
}

/** Ends a step of a reconcile with a fault that has its own reason. */
export class FaultError extends Error implements Fault {
  override readonly name = 'FaultError';

  constructor(
    readonly reason: FaultReason,
    message: string,
  ) {
    super(message);
  }
}
