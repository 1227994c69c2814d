import type { Lifecycle } from './lifecycle.js';

/** For Events. Each cluster expires its own, so a copy is never deleted, and an edit of it is never reverted. */
export const appendOnly: Lifecycle = {
  plan: () => ({ action: { do: 'sync', neverDeletes: true, keepsDrift: true } }),
  planOrphan: () => ({ action: { do: 'keep' } }),
};
