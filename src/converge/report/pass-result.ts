import type { DiffEntry } from '../../compare/diff.js';
import type { KindFacts } from '../../kinds/facts.js';
import type { KubeObject } from '../../kube/object.js';
import type { ObjectOutcome } from '../observer.js';
import type { ObjectChange } from '../outcome.js';
import type { SpecResult } from '../plan.js';
import type { Problem } from '../record/record.js';
import type { ConvergePolicy } from '../target.js';

/** Why a pass could not do its work, when the object itself is not the cause. */
export type Stall =
  /** Something that the object depends on is not ready. */
  | {
      readonly is: 'waiting';
      readonly reason: string;
      /** This is added to the message. Unlike `reason`, it can change without counting as a new wait. */
      readonly detail?: string;
      readonly requeueAfterMs?: number | undefined;
      /** The copy has no source, so what waits is its deletion. */
      readonly waitsToDelete?: boolean;
    }
  /** A request failed. `isPersistent` is set once it has failed too often to be a temporary error. */
  | { readonly is: 'failing'; readonly error: unknown; readonly isPersistent: boolean };

/** All that happened to one object in one pass. The reporter makes an `Outcome` of it. */
export interface PassResult {
  /** The object's key in the record. */
  readonly key: string;
  readonly name: string;
  readonly live: KubeObject | undefined;
  readonly facts: KindFacts;
  readonly change: ObjectChange | undefined;
  readonly differences: readonly DiffEntry[];
  /** Undefined if the pass did not reach a result for the spec. The recorded problems then stay. */
  readonly spec:
    | (SpecResult & {
        readonly policy?: ConvergePolicy | undefined;
        /** The object should not exist, so the record forgets it once it is gone. */
        readonly isRemoval: boolean;
        /**
         * The server refused a request during this pass. It is false for a refusal that is only known from the record.
         */
        readonly wasRefused: boolean;
      })
    | undefined;
  /** The result of the other writes, such as a status update or a Binding. */
  readonly extraWrites?: { readonly problems: readonly Problem[]; readonly wasRefused: boolean } | undefined;
  /** What a translation dropped. These are not recorded, so they get an Event only when the copy changes. */
  readonly warnings?: readonly Problem[];
  /** How many plans the pass took. */
  readonly plans?: number;
  readonly stall?: Stall | undefined;
  readonly requeueAfterMs?: number | undefined;
  /** The object in the tenant's cluster that gets the Events. */
  readonly eventSubject?: KubeObject | undefined;
  /** How the object is named to the observer. Without it, the caller tells the observer. */
  readonly identity?: Omit<ObjectOutcome, 'outcome'>;
  /** Whether the observer is also called when the object has no change and no problem. */
  readonly isListedWhenUnchanged?: boolean;
  /** What was written to the source of a mirrored object. */
  readonly sourceChange?: (Omit<ObjectOutcome, 'outcome'> & { readonly change: ObjectChange }) | undefined;
}

/** The result for an object whose kind is not mirrored. It gets no pass, because there is nothing to plan. */
export interface NotMirroredResult {
  readonly key: string;
  /** Undefined if the object is gone, or its kind is now mirrored. */
  readonly found: { readonly tenant: string; readonly object: KubeObject; readonly message: string } | undefined;
}
