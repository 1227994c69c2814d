import { ANY, childOf, type Shape } from '../../compare/shape.js';
import { EVERY, formatPath, mapValuesAt, valuesAt, type FieldPath } from '../../json/path.js';
import { stableJson } from '../../json/text.js';
import { entries, listAt, type Json } from '../../json/value.js';
import { isCoveredBy, type ImmutableFieldRule } from '../../kinds/facts.js';
import type { KubeObject } from '../../kube/object.js';
import { Comparison } from '../decide/comparison.js';
import { knownImmutable, pathsOf, changesAt } from '../decide/immutability.js';
import { nameHash, withSuffix } from '../names.js';
import { declaredImmutable } from './rules.js';
import type { PendingUpdate } from '../decide/pending-update.js';

type ImmutablePath = Pick<ImmutableFieldRule, 'path' | 'except'>;

/** Returns the paths in a value that its CRD declares immutable. */
function crdImmutablePaths(value: Json, shape: Shape, path: FieldPath = []): FieldPath[] {
  if (shape.immutable) return [path];
  if (shape.type === 'list')
    return listAt(value).flatMap((item) => crdImmutablePaths(item, shape.items, [...path, EVERY]));
  return entries(value).flatMap(([key, child]) => crdImmutablePaths(child, childOf(shape, key) ?? ANY, [...path, key]));
}

/** Hashes only the immutable fields: the known ones, and those that the server has `refused` to change. */
function immutableHash({ input, comparison: { wanted } }: PendingUpdate, refused: readonly FieldPath[]): string {
  const { facts, policy } = input;
  const whole = (path: FieldPath): ImmutablePath => ({ path, except: [] });
  const listed: ImmutablePath[] = [
    ...(facts.immutable ?? []),
    ...[...crdImmutablePaths(wanted.object, wanted.shape), ...declaredImmutable(policy.rules, facts)].map(whole),
  ];
  const rows = [...listed, ...refused.filter((path) => !listed.some((row) => isCoveredBy(row, path))).map(whole)];
  const parts = rows.flatMap(({ path, except }) => {
    const immutablePart = except.reduce<Json>(
      (object, mutable) => mapValuesAt(object, mutable, () => undefined),
      wanted.object,
    );
    const values = valuesAt(immutablePart, path);
    return values.length > 0 ? [`${formatPath(path)}=${stableJson(values)}`] : [];
  });
  return nameHash([...new Set(parts)].sort().join('\n'));
}

/**
 * Returns `NAME-HASH` for a replacement. The object to replace can already have that name, because a lost object is
 * created again under its old name with the current fields. In that case the hash is hashed again.
 */
export function hashedName(
  update: PendingUpdate,
  refused: readonly FieldPath[],
  oldObjects: readonly KubeObject[],
): string {
  const { input, comparison } = update;
  const existing = [comparison.live, ...oldObjects].filter(({ metadata }) => !metadata.deletionTimestamp);
  for (let hash = immutableHash(update, refused); ; hash = nameHash(hash)) {
    const name = withSuffix(input.plainName, hash, input.facts.maxNameLength);
    if (existing.every(({ metadata }) => metadata.name !== name)) return name;
  }
}

/**
 * Returns the name of an old object that has not been deleted yet and has the wanted immutable fields, if there is one.
 */
export function reusableOldObjectName(
  update: PendingUpdate,
  refused: readonly FieldPath[],
  oldObjects: readonly KubeObject[],
): string | undefined {
  const { input, comparison } = update;
  return oldObjects.find((old) => {
    if (old.metadata.deletionTimestamp) return false;
    const isOurs = input.ownerOf(old).is !== 'unmarked';
    const against = new Comparison(comparison.wanted, old, input.policy.compare, isOurs);
    const { differences } = against;
    return changesAt(differences, [...refused, ...pathsOf(knownImmutable(against, differences))]).length === 0;
  })?.metadata.name;
}
