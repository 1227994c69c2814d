import type { Observer } from './observer.js';
import type { BackoffTracker } from './backoff-tracker.js';
import type { RecordStore } from './record/store.js';
import type { EventRecorder } from './report/events.js';

/** What all passes over the objects of one tenant or bundle share. */
export interface ConvergeContext {
  /** `plan` decides as usual, but sends only reads and dry runs. */
  readonly mode: 'plan' | 'execute';
  readonly record: RecordStore;
  readonly backoff: BackoffTracker;
  /** `refused` sends again what the server has refused. `all` also reconsiders what was blocked or ignored. */
  readonly retry?: 'refused' | 'all' | undefined;
  /** Without it, no Event is written. */
  readonly events?: Pick<EventRecorder, 'emit'> | undefined;
  /** Gets each outcome that has an `identity`, for logs, metrics and the output of commands. */
  readonly observer?: Observer | undefined;
}
