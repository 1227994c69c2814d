import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseJson, stableJson, stringifyJson } from '../../src/json/text.js';
import { equal } from '../../src/json/value.js';
import { json, jsonObject, SEEDED } from './arbitraries.js';

it('reads back what it writes', () => {
  fc.assert(
    fc.property(json, (value) => [stringifyJson, stableJson].every((write) => equal(parseJson(write(value)), value))),
    SEEDED,
  );
});

it('makes a bigint only of an integer that a number would round', () => {
  const text =
    '[9007199254740991, 9007199254740992, -9223372036854775808, 1e30, 0.12345678901234568, ":9007199254740993"]';
  expect(parseJson(text)).toEqual([
    2 ** 53 - 1,
    2n ** 53n,
    -(2n ** 63n),
    1e30,
    0.12345678901234568,
    ':9007199254740993',
  ]);
  expect(parseJson(' 9007199254740993')).toBe(9007199254740993n);
});

it('keeps a big integer under the key __proto__', () => {
  expect(stringifyJson(parseJson('{"__proto__":9007199254740993}'))).toBe('{"__proto__":9007199254740993}');
});

it('reads a big integer beside a string of megabytes that is full of escapes', () => {
  const value = { text: '"\n'.repeat(1_000_000), big: 2n ** 60n };
  expect(equal(parseJson(stringifyJson(value)), value)).toBe(true);
});

it.each(['{"a":9007199254740993', '[9007199254740993 1]', '[09007199254740993]', '{"a":1,9007199254740993:1}'])(
  'refuses %s, as JSON.parse does',
  (text) => {
    expect(() => parseJson(text)).toThrow(SyntaxError);
  },
);

it('writes the same stable text whatever the order of keys', () => {
  fc.assert(
    fc.property(jsonObject, (object) => {
      expect(stableJson(Object.fromEntries(Object.entries(object).reverse()))).toBe(stableJson(object));
    }),
    SEEDED,
  );
});

it('keeps the stable form that stored digests depend on', () => {
  expect(stableJson({ b: [1.5, null, 2n ** 60n], a: 'é\n', 10: true, 9: {}, B: 0, gone: undefined })).toBe(
    '{"10":true,"9":{},"B":0,"a":"é\\n","b":[1.5,null,1152921504606846976]}',
  );
});
