// Which of a Pod's tolerations reach the host.
import { equal, listAt, textAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import { isListed } from '../allow-lists.js';
import { isOfDaemonSet } from './state.js';

const DEFAULT_TOLERATION_KEYS = ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'];
const CORDON = 'node.kubernetes.io/unschedulable';
/** Kubernetes adds these to each Pod of a DaemonSet, so the tenant cannot remove them. */
const DAEMON_SET_TOLERATION_KEYS = [
  CORDON,
  ...['disk-pressure', 'memory-pressure', 'pid-pressure', 'network-unavailable'].map(
    (name) => `node.kubernetes.io/${name}`,
  ),
];

const taintKeyOf = (toleration: Json): string => textAt(toleration, 'key') ?? '';

/** Whether this is one of the two tolerations that an API server adds to each Pod, with the default of 300 seconds. */
export const isDefaultToleration = (toleration: Json): boolean =>
  DEFAULT_TOLERATION_KEYS.some((key) =>
    equal(toleration, { key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 300 }),
  );

export function isTolerationAllowed({ source, tenant }: SyncContext): (toleration: Json) => boolean {
  const allowed = tenant.isolation.allow.tolerations;
  return (toleration) => {
    const key = taintKeyOf(toleration);
    // A drain evicts a DaemonSet's copy like any other. With this toleration, its replacement would return to the node.
    if (key === CORDON && isOfDaemonSet(source)) return false;
    const isStandard = DEFAULT_TOLERATION_KEYS.includes(key) && textAt(toleration, 'effect') === 'NoExecute';
    // A toleration without a key tolerates every taint, so only `*` allows it.
    return isStandard || allowed.includes('*') || (key !== '' && isListed(allowed, key));
  };
}

/**
 * Returns the copy's tolerations, and warns of those that are dropped. If the host's node is known already, a toleration
 * that matches none of its taints is dropped without a warning.
 */
export function tolerationsOf(context: SyncContext, hostNode?: KubeObject): Json[] {
  const { source, tenant, problems } = context;
  const forced = tenant.isolation.force.tolerations;
  const isKept = isTolerationAllowed(context);
  const own = listAt(source, 'spec', 'tolerations');
  const deservesWarning = (key: string): boolean =>
    !(DAEMON_SET_TOLERATION_KEYS.includes(key) && isOfDaemonSet(source)) &&
    (!hostNode || listAt(hostNode, 'spec', 'taints').some((taint) => key === '' || taintKeyOf(taint) === key));
  const dropped = own
    .filter((toleration) => !isKept(toleration) && !forced.some((one) => equal(one, toleration)))
    .map(taintKeyOf)
    .filter(deservesWarning);
  if (dropped.length > 0) {
    const keys = dropped.map((key) => key || '(any taint)').join(', ');
    problems.warn(
      'spec.tolerations',
      `dropped the tolerations of ${keys}; the operator can allow them with isolation.allow.tolerations`,
    );
  }
  return [...forced, ...own.filter(isKept)];
}
