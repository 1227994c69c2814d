import type { LifecycleName } from '../kind.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { appendOnly } from './append-only.js';
import { holdsData } from './holds-data.js';
import { holdsObjects } from './holds-objects.js';
import type { Lifecycle } from './lifecycle.js';
import { plain } from './plain.js';
import { runOnce } from './run-once.js';

const LIFECYCLES: Readonly<Record<LifecycleName, Lifecycle>> = { plain, runOnce, holdsData, holdsObjects, appendOnly };

export function lifecycleOf({ kind }: SyncSpec): Lifecycle {
  return LIFECYCLES[kind.lifecycle];
}
