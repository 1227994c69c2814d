import fc from 'fast-check';
import { expect, it } from 'vitest';
import { stableJson } from '../../src/json/text.js';
import { at, entries, equal, listAt, numberAt, objectAt, own, textAt, withValueAt } from '../../src/json/value.js';
import { awkwardText, json, jsonObject, SEEDED } from './arbitraries.js';

const keyChain = fc.array(awkwardText, { minLength: 1, maxLength: 3 });

it.each(['__proto__', 'constructor', 'toString', 'length'])('finds no inherited %s', (key) => {
  expect([own({}, key), own([], key), own('text', key)]).toEqual([undefined, undefined, undefined]);
});

it('reads a value of another type as absent', () => {
  const value = { a: { text: 'x', count: 0 } };
  expect([textAt(value, 'a', 'text'), numberAt(value, 'a', 'count')]).toEqual(['x', 0]);
  expect([textAt(value, 'a', 'count'), numberAt(value, 'a', 'text')]).toEqual([undefined, undefined]);
  expect([listAt(value, 'a'), objectAt(value, 'a', 'text')]).toEqual([[], {}]);
});

it('counts an undefined key as absent, and a null as present', () => {
  expect(entries({ a: undefined, b: null })).toEqual([['b', null]]);
  expect([equal({ a: undefined }, {}), equal({ a: null }, {}), equal([], {})]).toEqual([true, false, false]);
});

it('finds two values equal exactly when their stable text is', () => {
  fc.assert(
    fc.property(
      json,
      json,
      (a, b) => equal(a, structuredClone(a)) && equal(a, b) === (stableJson(a) === stableJson(b)),
    ),
    SEEDED,
  );
});

it('sets and removes a value under any keys, and leaves its argument alone', () => {
  fc.assert(
    fc.property(jsonObject, keyChain, json, (object, keys, value) => {
      const before = stableJson(object);
      const changed = withValueAt(object, keys, value);
      expect(at(withValueAt(changed, keys, undefined), ...keys)).toBeUndefined();
      expect(at(changed, ...keys)).toBe(value);
      expect(Object.getPrototypeOf(changed)).toBe(Object.prototype);
      expect(stableJson(object)).toBe(before);
    }),
    SEEDED,
  );
});

it('makes no objects on the way to removing what is absent', () => {
  expect(withValueAt({ a: 1 }, ['b', 'c'], undefined)).toEqual({ a: 1 });
});
