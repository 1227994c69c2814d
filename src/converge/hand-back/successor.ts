// Builds the replacement of an object that is handed back: the old object with the changes of the manifest.
import type { DiffEntry } from '../../compare/diff.js';
import { applyEdits } from '../../compare/edits.js';
import { parseJson, stringifyJson } from '../../json/text.js';
import { at, entries, isObject, objectAt, own, withValueAt } from '../../json/value.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { KubeObject } from '../../kube/object.js';
import { LAST_APPLIED_ANNOTATION } from '../../kinds/installers.js';
import { Comparison, type WantedObject } from '../decide/comparison.js';
import type { DecisionInput } from '../decide/decision.js';
import type { PendingUpdate } from '../decide/pending-update.js';
import { refusalOfReplacement } from '../decide/validation.js';
import type { ReplaceIntent } from '../record/record.js';
import { PER_OBJECT_KEYS } from '../replace/replacement.js';
import { managersAfter } from './managers.js';

export type StoredHandBack = NonNullable<ReplaceIntent['handBack']>;

type Keys = readonly string[];

/** Returns the fields that belong to the old object alone. The server or a controller sets them on the new one. */
function instanceFieldsOf({ comparison: { wanted, live } }: PendingUpdate, next: KubeObject): Keys[] {
  const perObject = (map: string): Keys[] =>
    Object.keys(objectAt(live, 'metadata', map))
      .filter((key) => PER_OBJECT_KEYS.test(key) && key !== LAST_APPLIED_ANNOTATION)
      .map((key) => ['metadata', map, key]);
  return [...perObject('labels'), ...perObject('annotations'), ...(wanted.facts.instanceFields?.(next, live) ?? [])];
}

function buildSuccessor(update: PendingUpdate, omitted: readonly Keys[]): KubeObject {
  const { comparison, changes } = update;
  const { wanted, live } = comparison;
  // Each finalizer had to be removed for the old object to go, so only those of the manifest are set again.
  const resets = [['metadata', 'finalizers'], ...omitted].map((steps): Pick<DiffEntry, 'steps' | 'edit'> => {
    const value = at(wanted.object, ...steps);
    return { steps, edit: value === undefined ? { op: 'remove' } : { op: 'set', value } };
  });
  const edits = resets.filter(({ steps }) => at(live, ...(steps as Keys)) !== undefined);
  const next = applyEdits(comparison.after(changes), edits) as KubeObject;
  const { name, namespace, labels, annotations, ownerReferences, finalizers } = next.metadata;
  const managedFields = managersAfter(comparison, [...changes, ...edits], next);
  const metadata = { name, namespace, labels, annotations, ownerReferences, finalizers, managedFields };
  return { ...next, metadata, status: undefined };
}

/** The server gives every field of a new object to its creator, so the managers are restored after the create. */
function withoutManagers(object: KubeObject): KubeObject {
  return withValueAt(object, ['metadata', 'managedFields'], undefined);
}

/**
 * Returns a replacement that has passed a dry run, with the managers that it is to get. If the server refuses a field
 * that the manifest does not set, such as `rollingUpdate` after a change to `OnDelete`, that field is left out.
 */
export function* validatedSuccessor(update: PendingUpdate): Inquiry<{ object: KubeObject } | { refusal: Refusal }> {
  const { comparison, changes } = update;
  const omitted = instanceFieldsOf(update, comparison.after(changes));
  const object = buildSuccessor(update, omitted);
  const refusal = yield* refusalOfReplacement(comparison, withoutManagers(object), changes);
  if (!refusal) return { object };
  const leftovers = refusal.causes
    .map(({ field = '' }) => field.split('.'))
    .filter((keys) => keys.length > 1 && at(object, ...keys) !== undefined)
    .filter((keys) => at(comparison.wanted.object, ...keys) === undefined);
  if (refusal.code !== 422 || leftovers.length === 0) return { refusal };
  const reduced = buildSuccessor(update, [...omitted, ...leftovers]);
  return (yield* refusalOfReplacement(comparison, withoutManagers(reduced), changes))
    ? { refusal }
    : { object: reduced };
}

/** Returns the path of each secret value that the manifest has. */
function secretPathsOf({ facts, object }: WantedObject): Keys[] {
  return (facts.secretFields ?? []).flatMap(([top]) => {
    const values = typeof top === 'string' && top !== 'metadata' ? own(object, top) : undefined;
    return isObject(values) ? entries(values).map(([key]) => [String(top), key]) : [];
  });
}

/** Returns what the record keeps of a replacement. Secret values that the manifest can supply again are left out. */
export function storedHandBack(successor: KubeObject, wanted: WantedObject): StoredHandBack {
  const stored = secretPathsOf(wanted).reduce((object, keys) => withValueAt(object, keys, undefined), successor);
  return { version: 1, successor: stringifyJson(stored) };
}

/** Returns the replacement that the record keeps, with the managers that it is to get. */
function storedSuccessor({ successor }: StoredHandBack, wanted: WantedObject): KubeObject {
  return secretPathsOf(wanted).reduce(
    (object, keys) => withValueAt(object, keys, at(wanted.object, ...keys)),
    parseJson(successor) as KubeObject,
  );
}

/**
 * Returns the recorded replacement, to be created once the old object is gone. If the server now refuses it and the
 * manifest has changed, the manifest's values are applied to it. The object would otherwise stay missing.
 */
export function* successorToCreate(
  { intent, policy }: DecisionInput,
  handBack: StoredHandBack,
  wanted: WantedObject,
): Inquiry<KubeObject> {
  const recorded = withoutManagers(storedSuccessor(handBack, wanted));
  if (intent?.wanted === wanted.fingerprint) return recorded;
  if (!(yield { ask: 'dryCreate', object: recorded }).refusal) return recorded;
  const comparison = new Comparison(wanted, recorded, policy.compare, false);
  return comparison.after(comparison.differences.filter(({ edit }) => edit.op !== 'remove'));
}
