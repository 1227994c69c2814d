import type { ObjectName } from '../kube/object.js';
import type { Outcome } from './outcome.js';

/** The outcome for one object, with all that a reader needs to find it. */
export interface ObjectOutcome {
  readonly tenant?: string | undefined;
  readonly bundle?: string | undefined;
  readonly direction: 'toHost' | 'fromHost' | 'bundle';
  readonly apiVersion: string;
  readonly kind: string;
  /** For a manifest, also the file and the line: that of the field at fault, where there is one. */
  readonly source: ObjectName & { readonly file?: string | undefined; readonly line?: number | undefined };
  readonly target: ObjectName;
  readonly outcome: Outcome;
}

/** Where a tenant or a bundle tells what it does. No method may throw. */
export interface Observer {
  /** Called each time that an object has been converged. */
  converged(entry: ObjectOutcome): void;
  /** Called after each pass of the mirror, with the number of plans that it took. */
  planned?(kind: string, count: number): void;
  /** An error that left work undone. `about` names the object, where the error concerns only one. */
  failed(message: string, about?: string): void;
  /** Something that the operator should know, which is no failure. */
  warned(message: string): void;
  /** All that the latest lists showed has been gone over. */
  caughtUp?(): void;
}
