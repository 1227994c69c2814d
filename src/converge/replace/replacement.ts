import { valuesAt, type FieldPath } from '../../json/path.js';
import { parseJson, stringifyJson } from '../../json/text.js';
import { at, equal, withValueAt } from '../../json/value.js';
import type { KubeObject, StringMap } from '../../kube/object.js';
import type { WantedObject } from '../decide/comparison.js';
import type { ReplaceIntent } from '../record/record.js';
import type { PendingUpdate } from '../decide/pending-update.js';

type CarriedOver = ReplaceIntent['kept'];

/** Labels and annotations that belong to one instance of an object. The last-applied one can hold a Secret's values. */
export const PER_OBJECT_KEYS =
  /^(vcsync\.io\/|(pv|volume|volume\.beta|deployment|batch)\.kubernetes\.io\/|deprecated\.daemonset\.|(controller-uid|job-name)$|kubectl\.kubernetes\.io\/last-applied)/;

/** Owner references are carried over. Finalizers are not, because each had to be removed for the old object to go. */
const OWNERS: FieldPath = ['metadata', 'ownerReferences'];

const hasNoWildcard = (path: FieldPath): path is string[] => path.every((step) => typeof step === 'string');

/** Collects what other writers have added to the live object, and what a patch would therefore have left in place. */
export function carriedOverFrom(
  { input, comparison, changes }: PendingUpdate,
  strategy: ReplaceIntent['strategy'],
): CarriedOver {
  const patched = comparison.after(changes);
  const wanted = comparison.wanted.object;
  const added = (all: StringMap = {}, ours: StringMap = {}): StringMap =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !Object.hasOwn(ours, key) && !PER_OBJECT_KEYS.test(key)));
  // A path to all labels or all annotations is skipped, because it would carry over the old object's marks.
  const hostOwned = input.policy.compare.ignored.filter((path) => path[0] !== 'metadata' || path.length > 2);
  const paths = [OWNERS, ...(input.facts.preservedFields?.(strategy) ?? []), ...hostOwned];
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

/** Returns the object to create. If the wanted state has changed since the intent, it overrides carried-over fields. */
export function replacement(wanted: WantedObject, intent: ReplaceIntent | undefined): KubeObject {
  const isSame = intent?.wanted === wanted.fingerprint;
  return (intent?.kept.fields ?? [])
    .filter(({ path }) => isSame || at(wanted.object, ...path) === undefined)
    .reduce((result, { path, json }) => withValueAt(result, path, parseJson(json)), wanted.toCreate(intent?.kept));
}
