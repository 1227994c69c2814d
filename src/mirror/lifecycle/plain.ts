import { problem } from '../../converge/decide/problems.js';
import { ruleFor } from '../../converge/replace/rules.js';
import { valuesAt } from '../../json/path.js';
import { equal } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { hasStaleCopy, type Snapshot } from '../snapshot.js';
import type { CacheReader, PlanRequests } from '../sync-context.js';
import type { Lifecycle, LifecyclePlan } from './lifecycle.js';

/**
 * The copy of an earlier source is normally patched for the new one. It is re-created if the two differ in the kind's
 * identity field, unless a replace rule says `block` or `ignore` for that field.
 */
function mustRecreate(snapshot: Snapshot, source: KubeObject): boolean {
  const { syncSpec, copy, rules, copyState, name, tenant } = snapshot;
  const field = syncSpec.kind.fields?.identity;
  if (!field || !hasStaleCopy(snapshot) || equal(valuesAt(source, field), valuesAt(copy, field))) return false;
  const rule = ruleFor(rules, copyState.facts, { ...name, labels: source.metadata.labels, tenant: tenant.name }, [
    field,
  ]);
  return rule?.strategy !== 'block' && rule?.strategy !== 'ignore';
}

/** Deletes a copy that has no source, unless another config with the same tenant name has made it. */
export function deleteOrphan({ copy, syncSpec }: Snapshot): LifecyclePlan {
  const hostNamespace = copy && syncSpec.mapper.otherHostNamespaceOf(copy);
  if (!hostNamespace) return { action: { do: 'delete' } };
  const message = `it was made for a tenant of this name in the host namespace ${hostNamespace}, and is kept`;
  return { action: { do: 'keep', problem: problem('kept', hostNamespace, [], message) } };
}

/** A companion on the host, such as a Pod's token Secret, stays until the copy that uses it is terminating or gone. */
function planOrphan(snapshot: Snapshot, needs: PlanRequests, cache: CacheReader): LifecyclePlan {
  const { copy, name, syncSpec, brake, isDryRun } = snapshot;
  const { parent, to, config } = syncSpec;
  const planned = deleteOrphan(snapshot);
  const wouldSendDelete = planned.action.do === 'delete' && config.prune && !isDryRun && brake.reason === undefined;
  if (!copy || !wouldSendDelete || !parent || to.side !== 'host') return planned;
  const parentCopy = cache.counterpart(parent.kind.resource, name)?.copy;
  if (parentCopy && !parentCopy.metadata.deletionTimestamp)
    needs.waitFor(`the host's ${parentCopy.kind} still uses it`);
  return planned;
}

/** The copy exists for as long as its source does. A copy that is lost is created again. */
export const plain: Lifecycle = {
  plan({ source }, snapshot) {
    const { copy, syncSpec } = snapshot;
    // A dry run could not validate the successor, because the stale copy holds the values that it asks for.
    if (copy && hasStaleCopy(snapshot) && syncSpec.kind.fields?.replacesStaleCopy?.(source, copy))
      return { action: { do: 'recreate', validatesSuccessor: false } };
    return { action: mustRecreate(snapshot, source) ? { do: 'recreate', validatesSuccessor: true } : { do: 'sync' } };
  },
  planOrphan,
};
