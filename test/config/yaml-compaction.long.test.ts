import fc from 'fast-check';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { syntaxTrees, YamlReadError } from '../../src/yaml/syntax.js';
import { ValueReader } from '../../src/yaml/value.js';
import { jsonObject, SEEDED } from '../json/arbitraries.js';

/** The values and their places, or `fault`. */
function read(text: string, compactionInterval: number) {
  const reader = new ValueReader({ mayBeLossy: false, onRepeatedKey: () => undefined });
  try {
    return [...syntaxTrees(text, { compactionInterval })]
      .map((tree) => reader.document(tree))
      .filter(({ value }) => value !== null);
  } catch (error) {
    if (error instanceof YamlReadError) return 'fault';
    throw error;
  }
}

function expectSameWhenCompacted(text: string) {
  const whole = read(text, Infinity);
  for (const interval of [0, 3, 11]) expect(read(text, interval), `every ${interval} characters`).toEqual(whole);
}

it.each([
  'a: &a\n  - 1 # one\n  # more\n  - &b {c: 1, d, "e": [f: 1, g]}\n  -\n  - - *b\n    - |\n      text\n\nb:\n  <<: *b\n  ? c\n  : 2\n  d: *a\n',
  'a: 1\n---\nb:\n  c: 1\n  d: 2\n  e: [\n1,\n2, 3]\n  f: 3\n---\ng: 1\n',
  'b:\n  c: 1\n  e: [\n1,\n2, 3]\n  f: 3\n  g: 4\n---\nh: 1\n',
  `a: ${'x'.repeat(2000)}\nb: ${'y'.repeat(2000)}\nc: [d: 1, ${'z'.repeat(2000)}, e: 2]\nf: 1`,
  '%TAG !k! tag:yaml.org,2002:\n---\n[!k!str 1, !k!str 2, !k!str 3]',
  '["\\00", "\\01", [a, b, c], "\\02"]',
])('reads the same with and without compaction: %#', (text) => {
  expect(read(text, Infinity)).not.toBe('fault');
  expectSameWhenCompacted(text);
});

it('reads any object the same, in block and in flow style', () => {
  fc.assert(
    fc.property(jsonObject, fc.constantFrom('block' as const, 'flow' as const), (object, collectionStyle) => {
      expectSameWhenCompacted(stringify(object, { collectionStyle }));
    }),
    SEEDED,
  );
});

it('accepts and refuses the same texts', () => {
  const lines = [
    'a: 1',
    'b:',
    '- c',
    '-',
    '- d: 2',
    '? e',
    ': f',
    '# g',
    '',
    'h: |',
    'i: &x',
    'j: *x',
    '&x k: 3',
    'l: [',
    ']',
    'm,',
    'n: "o',
    'p"',
    '---',
  ];
  const line = fc
    .tuple(fc.constantFrom('', '', '  ', '    '), fc.constantFrom(...lines))
    .map((parts) => `${parts.join('')}\n`);
  const flowPiece = fc.constantFrom(
    'a',
    'b, ',
    'c, ',
    ', ',
    'd: ',
    '? ',
    '[e, f], ',
    '{g: 1, h}',
    '&x ',
    '*x ',
    ' # i\n',
    '\n',
    '"j"',
  );
  const texts = fc.oneof(
    fc.string({ unit: line, maxLength: 7, size: 'max' }),
    fc
      .string({ unit: flowPiece, maxLength: 8, size: 'max' })
      .chain((text) => fc.constantFrom(`[${text}]`, `{${text}}`)),
  );
  fc.assert(fc.property(texts, expectSameWhenCompacted), { ...SEEDED, numRuns: 1500 });
});
