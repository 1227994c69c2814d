import type { ObjectName } from '../kube/object.js';
import type { Outcome } from './outcome.js';

/** The outcome for one object, with the names that a reader needs to find that object. */
export interface ObjectOutcome {
  readonly tenant?: string | undefined;
  readonly bundle?: string | undefined;
  readonly direction: 'toHost' | 'fromHost' | 'bundle';
  readonly apiVersion: string;
  readonly kind: string;
  /** A manifest also has its file and line. If one field caused the problem, it is the line of that field. */
  readonly source: ObjectName & { readonly file?: string | undefined; readonly line?: number | undefined };
  readonly target: ObjectName;
  readonly outcome: Outcome;
}

/** Receives what a tenant's mirror or a bundle does, for logs, metrics and output. No method may throw. */
export interface Observer {
  /** Called after each pass over an object. */
  converged(entry: ObjectOutcome): void;
  /** Called after each pass of the mirror, with the number of plans that it took. */
  planned?(kind: string, count: number): void;
  /** Called for an error that left work undone. `about` names the object, if the error concerns only one. */
  failed(message: string, about?: string): void;
  /** Called for something that the operator should know, but that is not a failure. */
  warned(message: string): void;
  /** Called when every object of the latest lists has been processed. */
  caughtUp?(): void;
}
