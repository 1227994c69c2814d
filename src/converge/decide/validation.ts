import type { DiffEntry } from '../../compare/diff.js';
import { at, entries } from '../../json/value.js';
import { list, type Inquiry, type Refusal } from '../../kinds/inquiry.js';
import { isLargerQuantity } from '../../kinds/quantity.js';
import type { KubeObject } from '../../kube/object.js';
import type { Comparison } from './comparison.js';
import { changesAt } from './immutability.js';

/** Whether a ResourceQuota is full only because it still counts the live object, so that the delete makes room. */
function* fitsQuotaAfterDelete(
  { wanted, live }: Comparison,
  replacement: KubeObject,
  refusal: Refusal,
  changes: readonly DiffEntry[],
): Inquiry<boolean> {
  // Quota is the last step of admission, so every other step has passed. Only the message identifies its refusal.
  if (refusal.code !== 403 || !/^\S+ "[^"]*" is forbidden: exceeded quota: /.test(refusal.message)) return false;
  if (changesAt(changes, wanted.facts.quotaFields?.(replacement, live) ?? []).length > 0) return false;
  // A Pod that has ended no longer counts against a quota, so deleting it frees nothing.
  if (['Succeeded', 'Failed'].some((phase) => at(live, 'status', 'phase') === phase)) return false;
  const quotas = yield* list({ apiVersion: 'v1', kind: 'ResourceQuota' }, live.metadata.namespace);
  return quotas.every((quota) =>
    entries(at(quota, 'status', 'used')).every(
      ([name, used]) => !isLargerQuantity(used, at(quota, 'status', 'hard', name)),
    ),
  );
}

/** Dry-runs the create of a replacement, and returns the refusal. `AlreadyExists` means that the object is valid. */
export function* refusalOfReplacement(
  comparison: Comparison,
  replacement: KubeObject,
  changes: readonly DiffEntry[],
): Inquiry<Refusal | undefined> {
  const object = comparison.wanted.facts.forDryRunCreate?.(replacement, comparison.live) ?? replacement;
  const { refusal } = yield { ask: 'dryCreate', object };
  if (
    !refusal ||
    refusal.reason === 'AlreadyExists' ||
    (yield* fitsQuotaAfterDelete(comparison, replacement, refusal, changes))
  )
    return undefined;
  return refusal;
}
