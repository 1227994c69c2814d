import { EVERY, type FieldPath } from '../json/path.js';
import { own, type Json } from '../json/value.js';
import { identityOf, itemKey } from './items.js';
import type { ListShape } from './shape.js';

export interface ItemStep {
  readonly list: ListShape;
  readonly key: string;
  readonly identity: Json;
  /** The keys of the wanted list, which tell where a new item goes. */
  readonly order: readonly string[];
}

/** One step of the way to a value: a key, or one particular item of a keyed list. */
export type Step = string | ItemStep;

export function itemStep(item: Json, list: ListShape, order: readonly string[] = []): ItemStep {
  return { list, key: itemKey(item, list), identity: identityOf(item, list), order };
}

/** Sorts things that have steps by the key of the step at `depth`. Those that end before it are left out. */
export function groupedByStep<T extends { readonly steps: readonly Step[] }>(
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

export function pathOf(steps: readonly Step[]): FieldPath {
  return steps.map((step) => (typeof step === 'string' ? step : EVERY));
}

export function valueAt(value: Json | undefined, steps: readonly Step[]): Json | undefined {
  return steps.reduce<Json | undefined>((current, step) => {
    if (typeof step === 'string') return own(current, step);
    return Array.isArray(current) ? current.find((item) => itemKey(item, step.list) === step.key) : undefined;
  }, value);
}
