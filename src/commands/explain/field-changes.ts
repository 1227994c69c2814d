// Finds the fields in which a copy differs from its source. `compare/` finds drift; this finds intended changes.
import { EVERY, formatPath, type FieldPath } from '../../json/path.js';
import { entries, equal, isObject, own, textAt, type Json } from '../../json/value.js';
import type { KubeObject, StringMap } from '../../kube/object.js';

export interface FieldChange {
  /** The path with the indexes of the source's lists, such as `spec.volumes[0].name`. */
  readonly field: string;
  readonly path: FieldPath;
  readonly from: Json | undefined;
  readonly to: Json | undefined;
}

type Location = Pick<FieldChange, 'field' | 'path'>;

const isEmpty = (value: Json | undefined): boolean =>
  value === undefined || value === null || (typeof value === 'object' && Object.keys(value).length === 0);

function child({ field, path }: Location, key: string): Location {
  const step = formatPath([key]);
  return { field: field === '' || step.startsWith('[') ? field + step : `${field}.${step}`, path: [...path, key] };
}

/** For each item of the source, the index of its counterpart in the copy, or -1 if it has none. */
function pairItems(from: readonly Json[], to: readonly Json[]): number[] {
  const free = new Set(to.keys());
  const pairs = from.map(() => -1);
  const pairBy = (matches: (a: Json, b: Json | undefined) => boolean): void => {
    from.forEach((item, index) => {
      const found = pairs[index] === -1 ? [...free].find((other) => matches(item, to[other])) : undefined;
      if (found === undefined) return;
      pairs[index] = found;
      free.delete(found);
    });
  };
  pairBy(equal);
  pairBy((a, b) => textAt(a, 'name') !== undefined && textAt(a, 'name') === textAt(b, 'name'));
  // A translation keeps the order of a list, so the items that are left on both sides were changed in place.
  if (pairs.filter((pair) => pair === -1).length === free.size) pairBy(() => true);
  return pairs;
}

function listChanges(location: Location, from: readonly Json[], to: readonly Json[]): FieldChange[] {
  const pairs = pairItems(from, to);
  const changes = from.flatMap((item, index) => {
    const at = { field: `${location.field}[${index}]`, path: [...location.path, EVERY] } as const;
    return changesAt(at, item, to[pairs[index] ?? -1]);
  });
  const added = to.filter((_, index) => !pairs.includes(index)).map((item) => textAt(item, 'name') ?? item);
  return added.length > 0 ? [...changes, { ...location, from: undefined, to: added }] : changes;
}

function changesAt(location: Location, from: Json | undefined, to: Json | undefined): FieldChange[] {
  if (equal(from, to) || (isEmpty(from) && isEmpty(to))) return [];
  if (Array.isArray(to) && (Array.isArray(from) || from === undefined)) return listChanges(location, from ?? [], to);
  if (!isObject(from) || !isObject(to)) return [{ ...location, from, to }];
  const keys = new Set([...entries(from), ...entries(to)].map(([key]) => key));
  return [...keys].flatMap((key) => changesAt(child(location, key), own(from, key), own(to, key)));
}

function withoutMarks(map: StringMap | undefined): Json {
  return Object.fromEntries(entries(map).filter(([key]) => !/^(ns\.)?vcsync\.io\//.test(key)));
}

/** Leaves out what each object has of its own: its name, vcsync's marks, what the server sets, and its status. */
function comparedPart({ apiVersion, kind, status, metadata, ...rest }: KubeObject): Json {
  return {
    metadata: {
      labels: withoutMarks(metadata.labels),
      annotations: withoutMarks(metadata.annotations),
      finalizers: metadata.finalizers?.filter((finalizer) => !finalizer.endsWith('.vcsync.io/copy')),
      ownerReferences: metadata.ownerReferences?.map((owner) => ({ kind: owner.kind, name: owner.name })),
    },
    ...rest,
  };
}

export function fieldChanges(source: KubeObject, copy: KubeObject): FieldChange[] {
  return changesAt({ field: '', path: [] }, comparedPart(source), comparedPart(copy));
}
