import { numberAt, type JsonObject } from '../../json/value.js';
import { editAt } from './editing.js';
import type { KindSync } from '../kind.js';
import type { SyncContext } from '../sync-context.js';
import { POD_DISRUPTION_BUDGETS } from '../resources.js';

export const selectorInOwnNamespace =
  ({ mapper, source }: SyncContext) =>
  (selector: JsonObject | undefined): JsonObject =>
    mapper.translateSelector(selector, { names: [source.metadata.namespace ?? ''] });

/**
 * Converts a PodDisruptionBudget to the number of Pods that the tenant's controller has computed. The copies of Pods
 * have no controller whose scale the host could read, so a percentage or `maxUnavailable` would refuse every eviction.
 */
function withAbsoluteMinAvailable(spec: JsonObject, { source }: SyncContext): JsonObject {
  const minAvailable = numberAt(source, 'status', 'desiredHealthy');
  const isComputed = (numberAt(source, 'status', 'expectedPods') ?? 0) > 0;
  return isComputed && typeof spec.minAvailable !== 'number'
    ? { ...spec, minAvailable, maxUnavailable: undefined }
    : spec;
}

/** The status is not copied back, because the tenant's own controller computes it from the same Pods. */
export const podDisruptionBudgets: KindSync = {
  resource: POD_DISRUPTION_BUDGETS,
  lifecycle: 'plain',
  toHost: (copy, context) =>
    editAt(editAt(copy, 'spec.selector', selectorInOwnNamespace(context)), 'spec', (spec) =>
      withAbsoluteMinAvailable(spec, context),
    ),
};
