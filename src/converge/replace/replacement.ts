import { valuesAt, type FieldPath } from '../../json/path.js';
import { parseJson, stringifyJson } from '../../json/text.js';
import { at, equal, withValueAt } from '../../json/value.js';
import type { KubeObject, StringMap } from '../../kube/object.js';
import type { WantedObject } from '../decide/comparison.js';
import type { ReplaceIntent } from '../record/record.js';
import type { PendingUpdate } from '../decide/pending-update.js';

type CarriedOver = ReplaceIntent['kept'];

/** Labels and annotations that speak of one incarnation of an object. The last may hold a Secret's values. */
const PER_OBJECT_KEYS =
  /^(vcsync\.io\/|(pv|volume|volume\.beta|deployment|batch)\.kubernetes\.io\/|deprecated\.daemonset\.|(controller-uid|job-name)$|kubectl\.kubernetes\.io\/last-applied)/;

/** Finalizers are not carried over: each had to be taken off for the old object to go. */
const OWNERS: FieldPath = ['metadata', 'ownerReferences'];

const hasNoWildcard = (path: FieldPath): path is string[] => path.every((step) => typeof step === 'string');

/** What others have given the live object, and a patch would have left in place. */
export function carriedOverFrom(
  { input, comparison, changes }: PendingUpdate,
  strategy: ReplaceIntent['strategy'],
): CarriedOver {
  const patched = comparison.after(changes);
  const wanted = comparison.wanted.object;
  const added = (all: StringMap = {}, ours: StringMap = {}): StringMap =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !Object.hasOwn(ours, key) && !PER_OBJECT_KEYS.test(key)));
  // All the labels or all the annotations would take in the old object's marks.
  const hostOwned = input.policy.compare.ignored.filter((path) => path[0] !== 'metadata' || path.length > 2);
  const paths = [OWNERS, ...(input.facts.carriedOver?.(strategy) ?? []), ...hostOwned];
  return {
    labels: added(patched.metadata.labels, wanted.metadata.labels),
    annotations: added(patched.metadata.annotations, wanted.metadata.annotations),
    fields: paths.filter(hasNoWildcard).flatMap((path) =>
      valuesAt(patched, path)
        .filter((value) => !equal(value, at(wanted, ...path)))
        .map((value) => ({ path: [...path], json: stringifyJson(value) })),
    ),
  };
}

export function carriesNothingOver({ labels, annotations, fields }: CarriedOver): boolean {
  return Object.keys(labels).length + Object.keys(annotations).length + fields.length === 0;
}

/** The object to create. Where the wanted state has moved on since the intent, it wins over what was kept. */
export function replacement(wanted: WantedObject, intent: ReplaceIntent | undefined): KubeObject {
  const isSame = intent?.wanted === wanted.fingerprint;
  return (intent?.kept.fields ?? [])
    .filter(({ path }) => isSame || at(wanted.object, ...path) === undefined)
    .reduce((result, { path, json }) => withValueAt(result, path, parseJson(json)), wanted.toCreate(intent?.kept));
}
