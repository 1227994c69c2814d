import { at, isObject, textAt } from '../json/value.js';
import type { Selection } from './cluster.js';
import type { KubeObject } from './object.js';

const TERM = /^(?<absent>!)?\s*(?<key>[^\s!=(]+)\s*(?:(?<operator>!=|==?|in\b|notin\b)\s*\(?(?<values>[^)]*)\)?)?$/;

/** Whether a list or watch with this selection would show the object. What cannot be parsed selects nothing. */
export function selects({ namespace, labelSelector, fieldSelector }: Selection, object: KubeObject): boolean {
  const { metadata } = object;
  if (namespace && metadata.namespace && metadata.namespace !== namespace) return false;
  return (
    holds(labelSelector, (key) => textAt(metadata.labels, key)) &&
    holds(fieldSelector, (key) => {
      const value = at(object, ...key.split('.')) ?? '';
      return isObject(value) || Array.isArray(value) ? undefined : String(value);
    })
  );
}

function holds(selector: string | undefined, read: (key: string) => string | undefined): boolean {
  if (!selector) return true;
  return selector.split(/,(?![^(]*\))/).every((term) => {
    const { absent, key, operator, values = '' } = TERM.exec(term.trim())?.groups ?? {};
    if (key === undefined) return false;
    const value = read(key);
    if (operator === undefined) return (value === undefined) === (absent !== undefined);
    const listed = values.split(',').some((item) => item.trim() === value);
    return operator === '!=' || operator === 'notin' ? !listed : listed;
  });
}
