import type { Lifecycle } from './lifecycle.js';

/**
 * For Events. Each cluster expires its own, so a copy is never deleted, and an edit of it is never reverted. It also
 * stays as it is when the object that it is about changes or goes.
 */
export const appendOnly: Lifecycle = {
  plan: () => ({ action: { do: 'sync', neverDeletes: true, keepsDrift: true, dropsDependencies: true } }),
  planOrphan: () => ({ action: { do: 'keep' } }),
};
