import { at, equal, listAt, objectAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import { matchesLabels } from '../../../kinds/label-selector.js';
import { editAt } from '../editing.js';
import { findClass, isListed } from '../allow-lists.js';
import type { SyncContext } from '../../sync-context.js';
import { PRIORITY_CLASSES } from '../../resources.js';
import type { SelectedNamespaces } from '../../mapping/name-mapper.js';
import { escapedKey } from '../../mapping/escaped-keys.js';
import { isSystemClass } from '../priority-classes.js';
import { requireRuntimeClass } from '../runtime-classes.js';
import { chosenHostNode, onChosenNode } from './tenant-scheduling.js';
import { tolerationsOf } from './tolerations.js';

const AFFINITY_TERM_PATHS = ['podAffinity', 'podAntiAffinity'].flatMap((type) => [
  `affinity.${type}.requiredDuringSchedulingIgnoredDuringExecution[*]`,
  `affinity.${type}.preferredDuringSchedulingIgnoredDuringExecution[*].podAffinityTerm`,
]);

/**
 * An affinity term applies to the namespaces that it lists and to those that it selects. The default is the Pod's own.
 */
function selectedNamespacesOf(term: JsonObject, context: SyncContext): SelectedNamespaces {
  const names = listAt(term, 'namespaces').filter((name) => typeof name === 'string');
  const selector = term.namespaceSelector;
  if (!selector) return { names: names.length > 0 ? names : [context.source.metadata.namespace ?? ''] };
  if (names.length === 0 || equal(selector, {})) return { selector };
  // One selector cannot express a union, so the namespaces that match now are added to the list of names.
  const matching = context.cache.namespaces().filter(({ metadata }) => matchesLabels(selector, metadata.labels));
  return { names: [...new Set([...names, ...matching.map(({ metadata }) => metadata.name)])] };
}

function hostTerm(term: JsonObject, selectedNamespaces: SelectedNamespaces, context: SyncContext): JsonObject {
  const { labelSelector, namespaces, namespaceSelector, ...rest } = term;
  // A newer API server has already merged these keys into the selector, and the host would merge them again.
  const unmerged = (field: string): Json[] | undefined => {
    const tested = listAt(labelSelector, 'matchExpressions').map((test) => at(test, 'key'));
    const keys = listAt(term, field).flatMap((key) =>
      typeof key === 'string' && !tested.includes(key) ? [escapedKey(key)] : [],
    );
    return keys.length > 0 ? keys : undefined;
  };
  const isOwnNamespace =
    'names' in selectedNamespaces &&
    selectedNamespaces.names.every((name) => name === context.source.metadata.namespace);
  return {
    ...rest,
    namespaceSelector: isOwnNamespace ? undefined : context.mapper.namespaceSelector,
    labelSelector: labelSelector && context.mapper.translateSelector(labelSelector, selectedNamespaces),
    matchLabelKeys: unmerged('matchLabelKeys'),
    mismatchLabelKeys: unmerged('mismatchLabelKeys'),
  };
}

function priorityClassOf(name: string | undefined, context: SyncContext): string | undefined {
  if (!name) return undefined;
  const allowed = context.tenant.isolation.allow.priorityClasses;
  const found = isSystemClass(name)
    ? isListed(allowed, name)
      ? name
      : undefined
    : findClass(context, PRIORITY_CLASSES, 'priorityClasses', name);
  // The tenant's own scheduler has applied the priority, so no Warning is sent.
  if (!found && context.tenant.scheduling === 'host')
    context.problems.warn(
      'spec.priorityClassName',
      `dropped "${name}"; the operator can allow it with isolation.allow.priorityClasses`,
    );
  return found;
}

export function runtimeClassOf(context: SyncContext): string | undefined {
  const name = textAt(context.source, 'spec', 'runtimeClassName');
  const forced = context.tenant.isolation.force.runtimeClassName;
  return forced ?? (name && requireRuntimeClass(name, context));
}

/**
 * Translates the scheduling fields of a Pod's spec: affinity, tolerations, node selection, priority and runtime class.
 */
export function withSchedulingFields(spec: JsonObject, context: SyncContext): JsonObject {
  const { force, allow } = context.tenant.isolation;
  const hostNode = chosenHostNode(context);
  const placed = hostNode ? onChosenNode(spec, hostNode) : spec;
  const { overhead, priority, preemptionPolicy, schedulerName = 'default-scheduler', ...rest } = placed;
  if (schedulerName !== 'default-scheduler')
    context.problems.warn('spec.schedulerName', "dropped; the host's default scheduler places this Pod");
  const own: SelectedNamespaces = { names: [context.source.metadata.namespace ?? ''] };
  const terms = AFFINITY_TERM_PATHS.reduce(
    (object, path) => editAt(object, path, (term) => hostTerm(term, selectedNamespacesOf(term, context), context)),
    rest,
  );
  return {
    ...editAt(terms, 'topologySpreadConstraints[*]', (constraint) => hostTerm(constraint, own, context)),
    nodeName: allow.nodeName ? placed.nodeName : undefined,
    nodeSelector: { ...objectAt(placed, 'nodeSelector'), ...force.nodeSelector },
    tolerations: tolerationsOf(context, hostNode),
    priorityClassName: priorityClassOf(textAt(spec, 'priorityClassName'), context),
    runtimeClassName: runtimeClassOf(context),
  };
}
