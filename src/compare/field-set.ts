// The field sets of `managedFields`, as lists of paths that can be filtered and joined.
import { parseJson, stableJson } from '../json/text.js';
import { entries, isObject, objectAt, type Json, type JsonObject } from '../json/value.js';
import { itemStep, type PathStep } from './path-steps.js';
import { ANY, childOf, type Shape } from './shape.js';

/** The `fieldsV1` keys that lead to one member of a field set, such as `['f:spec', 'f:replicas']`. */
export type Member = readonly string[];

/** In `fieldsV1`, this key says that a field with members inside it is also a member itself. */
const SELF = '.';

export function memberKeyOf(step: PathStep): string {
  if (typeof step === 'string') return `f:${step}`;
  if (step.list.identity === 'value') return `v:${stableJson(step.identity)}`;
  return `k:${stableJson(Object.fromEntries(entries(step.identity).filter(([, value]) => value !== null)))}`;
}

export const memberText = (member: Member): string => JSON.stringify(member);

export const isWithin = (member: Member, outer: Member): boolean => outer.every((key, index) => member[index] === key);

/** The server escapes some characters in the JSON of a key, so each key is formatted again. */
const canonicalKey = (key: string): string =>
  /^[kv]:/.test(key) ? key.slice(0, 2) + stableJson(parseJson(key.slice(2))) : key;

function membersIn(fields: Json, path: Member): Member[] {
  const children = entries(fields);
  if (children.length === 0) return path.length > 0 ? [path] : [];
  return children.flatMap(([key, inner]) => (key === SELF ? [path] : membersIn(inner, [...path, canonicalKey(key)])));
}

/** Returns the fields that one entry of `managedFields` owns. */
export function membersOf(entry: JsonObject): Member[] {
  return membersIn(objectAt(entry, 'fieldsV1'), []);
}

function fieldsV1Of(members: readonly Member[], depth: number): JsonObject {
  const groups = new Map<string, Member[]>();
  for (const member of members) {
    const key = member[depth] ?? SELF;
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(member);
  }
  if (groups.size === 1 && groups.has(SELF)) return {};
  return Object.fromEntries([...groups].map(([key, inner]) => [key, key === SELF ? {} : fieldsV1Of(inner, depth + 1)]));
}

/** Returns the entry with exactly these fields. The list is empty if there are none, as the server drops such an entry. */
export function withMembers(entry: JsonObject, members: readonly Member[]): JsonObject[] {
  return members.length > 0 ? [{ ...entry, fieldsV1: fieldsV1Of(members, 0) }] : [];
}

/** Returns the parts of a value that can have owners of their own. There are none in a scalar or an atomic value. */
export function ownableParts(value: Json | undefined, shape: Shape): { step: PathStep; value: Json; shape: Shape }[] {
  if (shape.atomic) return [];
  if (isObject(value))
    return entries(value).map(([step, inner]) => ({ step, value: inner, shape: childOf(shape, step) ?? ANY }));
  if (!Array.isArray(value) || shape.type !== 'list' || shape.identity === undefined) return [];
  return value.map((item) => ({ step: itemStep(item, shape), value: item, shape: shape.items }));
}

/** Returns the fields that a manager owns after it has applied this value at `path`. */
export function membersOfValue(value: Json, shape: Shape, path: Member = []): Member[] {
  const inner = ownableParts(value, shape).flatMap((part) =>
    membersOfValue(part.value, part.shape, [...path, memberKeyOf(part.step)]),
  );
  return inner.length === 0 || path.at(-1)?.startsWith('k:') ? [path, ...inner] : inner;
}

/** Returns the place at which a change is owned. That is the outermost atomic value around it, or the field itself. */
export function ownedPlaceOf(steps: readonly PathStep[], root: Shape): { steps: readonly PathStep[]; shape: Shape } {
  let shape = root;
  for (const [depth, step] of steps.entries()) {
    if (shape.atomic) return { steps: steps.slice(0, depth), shape };
    shape = typeof step === 'string' ? (childOf(shape, step) ?? ANY) : step.list.items;
  }
  return { steps, shape };
}
