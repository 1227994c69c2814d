import type { Difference } from '../../compare/diff.js';
import { at, entries } from '../../json/value.js';
import { list, type Inquiry, type Refusal } from '../../kinds/inquiry.js';
import { exceeds } from '../../kinds/quantity.js';
import type { KubeObject } from '../../kube/object.js';
import type { Comparison } from './comparison.js';
import { changesAt } from './immutability.js';

/** Whether a quota is full only because the live object still counts, so that deleting it makes room. */
function* fitsQuotaAfterDelete(
  { wanted, live }: Comparison,
  replacement: KubeObject,
  refusal: Refusal,
  changes: readonly Difference[],
): Inquiry<boolean> {
  // Quota is the last step of admission, so all else has passed. Its refusal has no reason code of its own.
  if (refusal.code !== 403 || !/^\S+ "[^"]*" is forbidden: exceeded quota: /.test(refusal.message)) return false;
  if (changesAt(changes, wanted.facts.quotaFields?.(replacement, live) ?? []).length > 0) return false;
  // A Pod that has ended holds no quota to give back.
  if (['Succeeded', 'Failed'].some((phase) => at(live, 'status', 'phase') === phase)) return false;
  const quotas = yield* list({ apiVersion: 'v1', kind: 'ResourceQuota' }, live.metadata.namespace);
  return quotas.every((quota) =>
    entries(at(quota, 'status', 'used')).every(([name, used]) => !exceeds(used, at(quota, 'status', 'hard', name))),
  );
}

/** Why the server would refuse the replacement, were the live object gone. `AlreadyExists` means that it would not. */
export function* refusalOfReplacement(
  comparison: Comparison,
  replacement: KubeObject,
  changes: readonly Difference[],
): Inquiry<Refusal | undefined> {
  const object = comparison.wanted.facts.besideLive?.(replacement, comparison.live) ?? replacement;
  const { refusal } = yield { ask: 'dryCreate', object };
  if (
    !refusal ||
    refusal.reason === 'AlreadyExists' ||
    (yield* fitsQuotaAfterDelete(comparison, replacement, refusal, changes))
  )
    return undefined;
  return refusal;
}
