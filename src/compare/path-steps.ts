import { EVERY, type FieldPath } from '../json/path.js';
import { own, type Json } from '../json/value.js';
import { identityOf, itemKey } from './list-items.js';
import type { ListShape } from './shape.js';

export interface ListItemStep {
  readonly list: ListShape;
  readonly key: string;
  readonly identity: Json;
  /** The keys of the wanted list in order. They determine where a new item is inserted. */
  readonly order: readonly string[];
}

/** One step of the path to a value: a key, or one specific item of a keyed list. */
export type PathStep = string | ListItemStep;

export function itemStep(item: Json, list: ListShape, order: readonly string[] = []): ListItemStep {
  return { list, key: itemKey(item, list), identity: identityOf(item, list), order };
}

/** Groups values by the key of their path step at `depth`. Values with a shorter path are left out. */
export function groupedByStep<T extends { readonly steps: readonly PathStep[] }>(
  all: readonly T[],
  depth: number,
): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const one of all) {
    const step = one.steps[depth];
    if (step === undefined) continue;
    const key = typeof step === 'string' ? step : step.key;
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(one);
  }
  return groups;
}

export function pathOf(steps: readonly PathStep[]): FieldPath {
  return steps.map((step) => (typeof step === 'string' ? step : EVERY));
}

export function valueAt(value: Json | undefined, steps: readonly PathStep[]): Json | undefined {
  return steps.reduce<Json | undefined>((current, step) => {
    if (typeof step === 'string') return own(current, step);
    return Array.isArray(current) ? current.find((item) => itemKey(item, step.list) === step.key) : undefined;
  }, value);
}
