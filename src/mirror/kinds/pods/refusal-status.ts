// An Event expires after an hour. A refused Pod also shows the reasons in its status, for `kubectl get` and `describe`.
import { BLOCKING_STATES } from '../../../converge/decide/problems.js';
import type { Problem } from '../../../converge/record/record.js';
import { listAt, objectAt, textAt } from '../../../json/value.js';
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

/**
 * Returns the words of a message that have no digit, sorted. The numbers, request IDs and order of one refusal can
 * vary, and that must not cause a status write.
 */
const wordsOf = (message: string): string =>
  message
    .split(/[\s,;]+/)
    .filter((word) => !/\d/.test(word))
    .sort()
    .join(' ');

/** The write that shows these problems in the Pod's status. With no problems, it removes an earlier refusal. */
export function showRefusal({ source, tenant }: SyncContext, problems: readonly Problem[]): Write | undefined {
  const message = problems
    .filter(({ state }) => BLOCKING_STATES.has(state) && state !== 'held')
    .map((one) => one.message)
    .join('. ');
  const type = mirroredConditionType(tenant.name);
  const conditions = listAt(source, 'status', 'conditions');
  const shown =
    textAt(
      conditions.find((one) => conditionType(one) === type),
      'message',
    ) ?? '';
  if (wordsOf(shown) === wordsOf(message) || isPastScheduling(source, tenant)) return undefined;
  const refusal = message === '' ? undefined : { type, status: 'False', reason: REASON, message };
  const status = {
    ...objectAt(source, 'status'),
    reason: refusal?.reason,
    message: refusal?.message,
    conditions: [...conditions.filter((one) => conditionType(one) !== type), ...(refusal ? [refusal] : [])],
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
    keepsPlanValid: true,
  };
}
