import fc from 'fast-check';
import type { Json, JsonObject } from '../../src/json/value.js';

export const SEEDED = { seed: 20_240_611, numRuns: 300 };

/** Text that tends to break parsers and prototypes, and any Unicode. */
export const awkwardText = fc.oneof(
  fc.constantFrom('', 'a', 'b', '__proto__', 'constructor', 'toString', 'toJSON', '<<', 'yes', '1', 'a.b/c', '[*]'),
  fc.constantFrom(':9007199254740993', '"', '\\', '\\"', '}{', '\n', '\ud800'),
  fc.string({ unit: 'binary', maxLength: 6 }),
);

const integer = fc
  .bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n })
  .map((value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value));

const fraction = fc.double({ min: -1e9, max: 1e9, noNaN: true }).map((value) => value + 0);

export const { json, jsonObject } = fc.letrec<{ json: Json; jsonObject: JsonObject }>((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(fc.constantFrom(null, true, false, 0, 1), integer, fraction, awkwardText),
    fc.array(tie('json'), { maxLength: 3 }),
    tie('jsonObject'),
  ),
  jsonObject: fc.array(fc.tuple(awkwardText, tie('json')), { maxLength: 4 }).map((pairs) => Object.fromEntries(pairs)),
}));
