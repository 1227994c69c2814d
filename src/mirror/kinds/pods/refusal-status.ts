// An Event expires after an hour. A refused Pod also shows the reasons in its status, for `kubectl get` and `describe`.
import { sameProblem, BLOCKING_STATES } from '../../../converge/decide/problems.js';
import { lacksMessage } from '../../../converge/record/packing.js';
import type { Problem } from '../../../converge/record/record.js';
import { at, listAt, objectAt } from '../../../json/value.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { conditionType, isPastScheduling } from './state.js';

const REASON = 'Refused';
/**
 * Our usual field manager on a Pod's status means that vcsync ran the Pod, so a refusal is written under another one.
 */
const FIELD_MANAGER = 'vcsync-refusal';

/**
 * The type contains the tenant's name, because several tenants can share a cluster and must not overwrite each other.
 */
export const mirroredConditionType = (tenant: string): string => `${tenant}.vcsync.io/Mirrored`;

export function showRefusal(
  { source, tenant }: SyncContext,
  problems: readonly Problem[],
  recorded: readonly Problem[],
): Write | undefined {
  // The message of one problem can vary, as the figures of a quota do. Using the recorded message saves a write.
  const message = problems
    .filter(({ state }) => BLOCKING_STATES.has(state) && state !== 'held')
    .map((one) => (recorded.find((other) => sameProblem(one, other) && !lacksMessage(other)) ?? one).message)
    .join('. ');
  const type = mirroredConditionType(tenant.name);
  const conditions = listAt(source, 'status', 'conditions');
  const isShown = conditions.some((one) => conditionType(one) === type && at(one, 'message') === message);
  if (message === '' || isShown || isPastScheduling(source)) return undefined;
  const status = {
    ...objectAt(source, 'status'),
    reason: REASON,
    message,
    conditions: [
      ...conditions.filter((one) => conditionType(one) !== type),
      { type, status: 'False', reason: REASON, message },
    ],
  };
  return {
    on: 'source',
    label: 'the refusal in its status',
    do: 'update',
    object: source,
    next: { ...source, status },
    subresource: 'status',
    fieldManager: FIELD_MANAGER,
    isReport: true,
    needsNoNewPlan: true,
  };
}
