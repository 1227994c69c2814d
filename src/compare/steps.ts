import { EVERY, type FieldPath } from '../json/path.js';
import { own, type Json } from '../json/value.js';
import { itemKey } from './items.js';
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

export function pathOf(steps: readonly Step[]): FieldPath {
  return steps.map((step) => (typeof step === 'string' ? step : EVERY));
}

export function valueAt(value: Json | undefined, steps: readonly Step[]): Json | undefined {
  return steps.reduce<Json | undefined>((current, step) => {
    if (typeof step === 'string') return own(current, step);
    return Array.isArray(current) ? current.find((item) => itemKey(item, step.list) === step.key) : undefined;
  }, value);
}
