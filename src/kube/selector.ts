import { at, isObject, textAt } from '../json/value.js';
import type { ObjectSelection } from './client/cluster.js';
import type { KubeObject } from './object.js';

const REQUIREMENT =
  /^(?<absent>!)?\s*(?<key>[^\s!=(]+)\s*(?:(?<operator>!=|==?|in\b|notin\b)\s*\(?(?<values>[^)]*)\)?)?$/;

type ObjectPredicate = (object: KubeObject) => boolean;

/**
 * Builds a test of whether a list or watch with these selectors includes an object. An invalid selector matches
 * nothing.
 */
export function selectionPredicate({ namespace, labelSelector, fieldSelector }: ObjectSelection): ObjectPredicate {
  const tests: ObjectPredicate[] = [
    ({ metadata }) => !namespace || !metadata.namespace || metadata.namespace === namespace,
    ...requirementsOf(labelSelector, ({ metadata }, key) => textAt(metadata.labels, key)),
    ...requirementsOf(fieldSelector, (object, key) => {
      const value = at(object, ...key.split('.')) ?? '';
      return isObject(value) || Array.isArray(value) ? undefined : String(value);
    }),
  ];
  return (object) => tests.every((test) => test(object));
}

export function selects(selection: ObjectSelection, object: KubeObject): boolean {
  return selectionPredicate(selection)(object);
}

function requirementsOf(
  text: string | undefined,
  read: (object: KubeObject, key: string) => string | undefined,
): ObjectPredicate[] {
  if (!text) return [];
  return text.split(/,(?![^(]*\))/).map((requirement): ObjectPredicate => {
    const { absent, key, operator, values = '' } = REQUIREMENT.exec(requirement.trim())?.groups ?? {};
    if (key === undefined) return () => false;
    if (operator === undefined) return (object) => (read(object, key) === undefined) === (absent !== undefined);
    const listed = new Set<string | undefined>(values.split(',').map((item) => item.trim()));
    const isNegated = operator === '!=' || operator === 'notin';
    return (object) => listed.has(read(object, key)) !== isNegated;
  });
}
