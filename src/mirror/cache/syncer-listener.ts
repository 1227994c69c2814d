import type { CacheEvent, InformerState } from '../../kube/informer/informer.js';

/** How a change became known. `write` is a write of our own, which we know of before the watch shows it. */
export type ChangeOrigin = CacheEvent['via'] | 'write';

export interface KeyEvent {
  readonly via: ChangeOrigin;
  /**
   * A change of the source was observed. That is better evidence for a delete than the source's absence from a list.
   */
  readonly isSourceChange?: boolean;
  /** The key must be planned even if its source and its copy have the versions that were last planned. */
  readonly mustPlan?: boolean;
}

export interface SyncerListener {
  onKey(key: string, event: KeyEvent): void;
  onDependencyChange(dependency: string, via: ChangeOrigin): void;
  onState(state: InformerState): void;
}
