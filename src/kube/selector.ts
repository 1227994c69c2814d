import { at, isObject, textAt } from '../json/value.js';
import type { Selection } from './client/cluster.js';
import type { KubeObject } from './object.js';

const TERM = /^(?<absent>!)?\s*(?<key>[^\s!=(]+)\s*(?:(?<operator>!=|==?|in\b|notin\b)\s*\(?(?<values>[^)]*)\)?)?$/;

type Test = (object: KubeObject) => boolean;

/**
 * Builds a test of whether a list or watch with these selectors includes an object. An invalid selector matches
 * nothing.
 */
export function selector({ namespace, labelSelector, fieldSelector }: Selection): Test {
  const tests: Test[] = [
    ({ metadata }) => !namespace || !metadata.namespace || metadata.namespace === namespace,
    ...termsOf(labelSelector, ({ metadata }, key) => textAt(metadata.labels, key)),
    ...termsOf(fieldSelector, (object, key) => {
      const value = at(object, ...key.split('.')) ?? '';
      return isObject(value) || Array.isArray(value) ? undefined : String(value);
    }),
  ];
  return (object) => tests.every((test) => test(object));
}

export function selects(selection: Selection, object: KubeObject): boolean {
  return selector(selection)(object);
}

function termsOf(text: string | undefined, read: (object: KubeObject, key: string) => string | undefined): Test[] {
  if (!text) return [];
  return text.split(/,(?![^(]*\))/).map((term): Test => {
    const { absent, key, operator, values = '' } = TERM.exec(term.trim())?.groups ?? {};
    if (key === undefined) return () => false;
    if (operator === undefined) return (object) => (read(object, key) === undefined) === (absent !== undefined);
    const listed = new Set<string | undefined>(values.split(',').map((item) => item.trim()));
    const isNegated = operator === '!=' || operator === 'notin';
    return (object) => listed.has(read(object, key)) !== isNegated;
  });
}
