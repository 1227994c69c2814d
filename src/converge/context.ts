import type { Observer } from './observer.js';
import type { BackoffTracker } from './backoff-tracker.js';
import type { RecordStore } from './record/store.js';
import type { EventRecorder } from './report/events.js';

/** What all passes over the objects of one tenant or bundle share. */
export interface ConvergeContext {
  /** In `plan` mode the decisions are the same, but only reads and dry runs are sent. */
  readonly mode: 'plan' | 'execute';
  readonly record: RecordStore;
  readonly backoff: BackoffTracker;
  /** `refused` resends writes that the server has refused. `all` also decides again on blocked and ignored changes. */
  readonly retry?: 'refused' | 'all' | undefined;
  /** If this is omitted, no Event is written. */
  readonly events?: Pick<EventRecorder, 'emit' | 'emitInSeries'> | undefined;
  /** Receives the outcome of each pass whose `PassResult` has an `identity`. A bundle calls its observer itself. */
  readonly observer?: Observer | undefined;
}
