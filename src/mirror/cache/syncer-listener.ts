import type { CacheEvent, InformerState } from '../../kube/informer/informer.js';

/** How a change became known. Our own `write` is known before any watch shows it. */
export type ChangeOrigin = CacheEvent['via'] | 'write';

export interface KeyEvent {
  readonly via: ChangeOrigin;
  /** The source was seen to change, which is better evidence for a delete than its absence from a list. */
  readonly isSourceChange?: boolean;
  /** The key must be planned even if its source and its copy have the versions that were last planned. */
  readonly mustPlan?: boolean;
}

export interface SyncerListener {
  onKey(key: string, event: KeyEvent): void;
  onDependencyChange(dependency: string, via: ChangeOrigin): void;
  onState(state: InformerState): void;
}
