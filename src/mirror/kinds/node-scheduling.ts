// With `scheduling: tenant`, the host and the tenant share a Node's taints, cordon and extended resources.
import { entries, listAt, objectAt, own, textAt, withValueAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

/**
 * An annotation on the tenant's Node that lists what vcsync has set there, so that everything else is the tenant's. It
 * is `v1`, followed by any of `cordon`, `taint/KEY=VALUE:EFFECT`, `resource/NAME` and `allocatable/NAME=QUANTITY`.
 */
const MANAGED_ENTRIES_ANNOTATION = 'vcsync.io/node-entries';
const VERSION = 'v1';
const CORDON = 'cordon';
/** Admission adds this taint to a new Node. Only the node lifecycle controller would remove it, and that is off. */
const NOT_READY = 'taint/node.kubernetes.io/not-ready=:NoSchedule';
/** Keeps new Pods off a Node that is shown only because a Pod is already there. */
const UNAVAILABLE = { key: 'vcsync.io/unavailable', effect: 'NoSchedule' };

const field = (object: Json, key: string): string => textAt(object, key) ?? '';
const taintEntry = (taint: Json): string =>
  `taint/${field(taint, 'key')}=${field(taint, 'value')}:${field(taint, 'effect')}`;
const allocatableEntry = (name: string, quantity: Json | undefined): string =>
  `allocatable/${name}=${textAt(quantity) ?? ''}`;
/** A Node can have only one taint with a given key and effect. */
const hasSameKeyAndEffect = (a: Json, b: Json): boolean =>
  ['key', 'effect'].every((key) => field(a, key) === field(b, key));
const isExtended = (name: string): boolean => name.includes('/') && !name.includes('kubernetes.io/');

export function managedEntriesOf({ metadata }: KubeObject): string[] {
  const [version, ...listed] = metadata.annotations?.[MANAGED_ENTRIES_ANNOTATION]?.split(' ') ?? [];
  return version === VERSION ? listed : [];
}

export function withManagedEntries(node: KubeObject, listed: readonly string[]): KubeObject {
  const text = listed.length > 0 ? [VERSION, ...new Set(listed.toSorted())].join(' ') : undefined;
  return withValueAt(node, ['metadata', 'annotations', MANAGED_ENTRIES_ANNOTATION], text);
}

export const isSpecEntry = (entry: string): boolean => entry === CORDON || entry.startsWith('taint/');

function tolerates(toleration: Json, taint: Json): boolean {
  const isAnyOrEqual = (key: string): boolean => ['', field(taint, key)].includes(field(toleration, key));
  const isValueTolerated =
    field(toleration, 'operator') === 'Exists' || field(toleration, 'value') === field(taint, 'value');
  return isAnyOrEqual('key') && isAnyOrEqual('effect') && isValueTolerated;
}

export interface Restrictions {
  readonly isCordoned: boolean;
  readonly taints: readonly Json[];
}

export const NO_RESTRICTIONS: Restrictions = { isCordoned: false, taints: [] };

/** Returns what would make the host's scheduler refuse this node. A placeholder is a node that the tenant may not use. */
export function restrictionsOf(source: KubeObject, forcedTolerations: readonly Json[]): Restrictions {
  if (source.metadata.uid === undefined) return { isCordoned: true, taints: [UNAVAILABLE] };
  const taints = listAt(source, 'spec', 'taints')
    .filter((taint) => !forcedTolerations.some((toleration) => tolerates(toleration, taint)))
    .map((taint) => {
      const { key, value, effect } = objectAt(taint);
      // Only the host evicts Pods for its own taints.
      return { key, value, effect: effect === 'NoExecute' ? 'NoSchedule' : effect };
    });
  return {
    isCordoned: objectAt(source, 'spec').unschedulable === true,
    taints: taints.filter((taint, index) => taints.findIndex((one) => hasSameKeyAndEffect(one, taint)) === index),
  };
}

/** Shows the host's restrictions beside the tenant's own, and removes those that the host no longer has. */
export function withRestrictions(node: KubeObject, host: Restrictions): KubeObject {
  const listed = managedEntriesOf(node);
  const present = listAt(node, 'spec', 'taints');
  const ownTaints = present.filter((taint) => ![...listed, NOT_READY].includes(taintEntry(taint)));
  const shown = host.taints.filter((taint) => !ownTaints.some((one) => hasSameKeyAndEffect(one, taint)));
  const isAmong = (taints: readonly Json[], taint: Json): boolean => taints.map(taintEntry).includes(taintEntry(taint));
  const taints = [
    ...present.filter((taint) => isAmong([...ownTaints, ...shown], taint)),
    ...shown.filter((taint) => !isAmong(present, taint)),
  ];
  const hasOwnCordon = objectAt(node, 'spec').unschedulable === true && !listed.includes(CORDON);
  const spec = {
    ...objectAt(node, 'spec'),
    taints: taints.length > 0 ? taints : undefined,
    unschedulable: hasOwnCordon || host.isCordoned || undefined,
  };
  return withManagedEntries({ ...node, spec }, [
    ...listed.filter((entry) => !isSpecEntry(entry)),
    ...shown.map(taintEntry),
    ...(host.isCordoned && !hasOwnCordon ? [CORDON] : []),
  ]);
}

export interface SharedResources {
  readonly capacity: JsonObject;
  readonly allocatable: JsonObject;
  /** What to list in the annotation for them. */
  readonly listed: readonly string[];
}

/**
 * Returns the host's resources together with the tenant's own extended resources. As a kubelet does, it makes a
 * capacity allocatable, unless the tenant has set the allocatable amount too.
 */
export function sharedResources(source: KubeObject, copy: KubeObject): SharedResources {
  const listed = managedEntriesOf(copy);
  const [hostCapacity, hostAllocatable] = [
    objectAt(source, 'status', 'capacity'),
    objectAt(source, 'status', 'allocatable'),
  ];
  const hostNames = Object.keys({ ...hostCapacity, ...hostAllocatable }).filter(isExtended);
  const ownIn = (key: string): [string, Json][] =>
    entries(objectAt(copy, 'status', key)).filter(
      ([name]) => isExtended(name) && !hostNames.includes(name) && !listed.includes(`resource/${name}`),
    );
  const capacity = ownIn('capacity');
  const allocatable = Object.fromEntries(
    ownIn('allocatable').filter(([name, quantity]) => !listed.includes(allocatableEntry(name, quantity))),
  );
  const derived = capacity.filter(([name]) => own(allocatable, name) === undefined);
  return {
    capacity: { ...hostCapacity, ...Object.fromEntries(capacity) },
    allocatable: { ...hostAllocatable, ...allocatable, ...Object.fromEntries(derived) },
    listed: [
      ...hostNames.map((name) => `resource/${name}`),
      ...derived.map(([name, quantity]) => allocatableEntry(name, quantity)),
    ],
  };
}
