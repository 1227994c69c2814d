import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { InputError } from '../../src/yaml/input-error.js';
import { parseYaml, readYamlFile, type YamlOptions } from '../../src/yaml/documents.js';
import { stableJson } from '../../src/json/text.js';
import { jsonObject, SEEDED } from '../json/arbitraries.js';

const values = (input: string | Uint8Array) => parseYaml(input, 'f.yaml').map(({ value }) => value);

function refusal(input: string | Uint8Array, options?: YamlOptions): string {
  try {
    parseYaml(input, 'f.yaml', options);
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
  throw new Error('the input was accepted');
}

// The expected values in this block are those of kubectl 1.34.
describe('what YAML means', () => {
  it.each<[string, unknown]>([
    ['[0644, 0o644, 08, -0x1f, +0b11]', [420, 420, 8, -31, 3]],
    ['[1_000, 1_0.5, .5_0, _1, ._5]', [1000, 10.5, 0.5, '_1', '._5']],
    ['[1e3, 1., -.5, -0.0, 1e400]', [1000, 1, -0.5, 0, '1e400']],
    ['[yes, no, on, y, NO, Off, yEs]', [true, false, true, true, false, false, 'yEs']],
    ['[~, Null, nULL, "yes", \'1\']', [null, null, 'nULL', 'yes', '1']],
    ['[2024-01-01, 1:30, e3, 0x, =, <<]', ['2024-01-01', '1:30', 'e3', '0x', '=', '<<']],
    ['[9007199254740991, 9007199254740993]', [9007199254740991, 9007199254740993n]],
    ['[-9223372036854775808, 9223372036854775808]', [-(2n ** 63n), 9223372036854776000n]],
    ['[1e18, 1e21]', [10n ** 18n, 1e21]],
    ['[!!str 1, !!int "2", !!bool "yes", !!binary aGk=, !foo 12]', ['1', 2, true, 'hi', '12']],
    ['{1: a, yes: b, 0x10: c, 1.50: d, 1e6: e}', { 1: 'a', true: 'b', 16: 'c', '1.5': 'd', '1e+06': 'e' }],
    ['{3.14159265358979: a, .inf: b}', { '3.1415927': 'a', '.inf': 'b' }],
    ['{a: 1, a: 2}', { a: 2 }],
    ['{a: 2, <<: {a: 1}}', { a: 1 }],
    ['{<<: [{a: 1}, {a: 2, b: 2, c: 2}], c: 3, "<<": 4}', { a: 1, b: 2, c: 3, '<<': 4 }],
    ['[&x 1, *x, &x 2, *x]', [1, 1, 2, 2]],
    ['a:\n  b: [\n  1,\n2\n]\n  c: "x\ny"\nd: 1', { a: { b: [1, 2], c: 'x y' }, d: 1 }],
    ['a: "x"#comment', { a: 'x' }],
    [String.raw`["it\'s", "\\'", '\''']`, ["it's", "\\'", "\\'"]],
    ['a: |\n  x\n  y', { a: 'x\ny\n' }],
    ['%YAML 1.1\n---\n[2024-01-01, 1:30]', ['2024-01-01', '1:30']],
  ])('reads %j as kubectl does', (text, expected) => {
    expect(values(text)).toEqual([expected]);
  });

  it('keeps __proto__ as a key of its own, through aliases and merges too', () => {
    const [value] = values('a: &a {__proto__: {x: 1}, constructor: c}\nb: *a\nc: {<<: *a}');
    const each = '{"__proto__":{"x":1},"constructor":"c"}';
    expect(JSON.stringify(value)).toBe(`{"a":${each},"b":${each},"c":${each}}`);
  });

  it('skips empty documents', () => {
    expect(values('---\n# nothing\n---\na: 1\n---\nnull\n--- # note\nb: 2\n...\n')).toEqual([{ a: 1 }, { b: 2 }]);
    expect(values('')).toEqual([]);
  });

  it('reads back any JSON objects, joined with or without space', () => {
    fc.assert(
      fc.property(fc.array(jsonObject, { maxLength: 3 }), fc.constantFrom('', '\n', ' \r\n'), (objects, gap) => {
        expect(values(objects.map(stableJson).join(gap)).map(stableJson)).toEqual(objects.map(stableJson));
      }),
      SEEDED,
    );
  });

  it('reads back any object written as block YAML', () => {
    fc.assert(
      fc.property(jsonObject, (object) => {
        const text = stringify(object, { defaultStringType: 'QUOTE_DOUBLE', doubleQuotedAsJSON: true });
        expect(values(text).map(stableJson)).toEqual([stableJson(object)]);
      }),
      SEEDED,
    );
  });

  it('reads JSON that is indented with tabs, and JSON documents between separators', () => {
    expect(values('{\n\t"a": [\n\t\t1\n\t]\n}\n---\n{"b": "}{"}')).toEqual([{ a: [1] }, { b: '}{' }]);
  });
});

describe('files as people save them', () => {
  const text = 'a: é😀\nb: |\n  x\n  y\n';
  const utf16 = (source: string) => Buffer.from(source, 'utf16le');

  it.each([
    ['a byte order mark', Buffer.from(`\uFEFF${text}`)],
    ['CRLF', Buffer.from(text.replaceAll('\n', '\r\n'))],
    ['UTF-16 from PowerShell', utf16(`\uFEFF${text.replaceAll('\n', '\r\n')}`)],
    ['big-endian UTF-16', utf16(`\uFEFF${text}`).swap16()],
    ['Latin-1 in a comment', Buffer.concat([Buffer.from(text), Buffer.from('# café', 'latin1')])],
  ])('reads a file with %s', (_form, bytes) => {
    expect(values(bytes)).toEqual([{ a: 'é😀', b: 'x\ny\n' }]);
  });

  it('reads joined files that each have a byte order mark', () => {
    expect(values('\uFEFFa: 1\n\uFEFF---\nb: 2\n')).toEqual([{ a: 1 }, { b: 2 }]);
  });

  it.each([
    ['little-endian', utf16(text)],
    ['big-endian', utf16(text).swap16()],
  ])('refuses %s UTF-16 without a byte order mark, and names the cause', (_form, bytes) => {
    expect(refusal(bytes)).toMatch(/^f.yaml:1: .*UTF-16 without a byte order mark; save the file as UTF-8/);
  });

  it.each([
    ['half of a surrogate pair', utf16('\uFEFFa: \uD83D')],
    ['half of a code unit', utf16('\uFEFFa: xy').subarray(0, -1)],
  ])('refuses a UTF-16 value that ends in %s', (_form, bytes) => {
    expect(refusal(bytes)).toMatch(/^f.yaml:1: .*save the file as UTF-8/);
  });

  it('keeps a replacement character that valid UTF-8 contains', () => {
    expect(values(Buffer.from('a: \uFFFD'))).toEqual([{ a: '\uFFFD' }]);
  });

  it('refuses a Latin-1 value, which would arrive changed', () => {
    expect(refusal(Buffer.from('a: 1\nb: café', 'latin1'))).toMatch(/^f.yaml:2: .*save the file as UTF-8/);
  });

  it('says why a file cannot be read', async () => {
    await expect(readYamlFile('no/such.yaml')).rejects.toThrow('no/such.yaml: no such file');
    await expect(readYamlFile(import.meta.dirname)).rejects.toThrow('this is a folder');
  });
});

describe('positions', () => {
  const text = 'a: 1\n---\nbase: &base\n  x: 1\nlist:\n  - one\n  - two:\n      deep\nsame: *base\nmix:\n  <<: *base\n';

  it.each([
    ['the document', [], 3],
    ['a key', ['list'], 5],
    ['an item', ['list', 1], 7],
    ['an item by its index as text', ['list', '0'], 6],
    ['the nearest ancestor of what is absent', ['list', 1, 'two', 'none', 3], 7],
    ['a key that holds an alias', ['same'], 9],
    ['a key inside an alias', ['same', 'x'], 4],
    ['a merged key', ['mix', 'x'], 4],
  ])('gives the line of %s', (_what, path, line) => {
    expect(parseYaml(text, 'f.yaml')[1]!.positionOf(path)).toMatchObject({ file: 'f.yaml', line });
  });

  it('counts lines through joined JSON', () => {
    const [, second] = parseYaml('{"a": 1}\r\n{\r\n  "b": 2\r\n}', 'f.json');
    expect(second!.positionOf(['b'])).toEqual({ file: 'f.json', line: 3, column: 3 });
  });
});

describe('bad input', () => {
  it.each([
    ['a:\n\tb: hunter2', 2, 'tab'],
    ['a: 1\nb: hunter2: x', 2, 'quote a value'],
    ['a: 1\nb: "hunter2\nc: 1\nd: 2', 2, 'closing quote'],
    ['a: "\\Uhunter22"', 1, 'backslash'],
    ['a: |hunter2', 1, 'unexpected text'],
    ['a: *hunter2', 1, 'no anchor'],
    ['a: &hunter2 1\n---\nb: *hunter2', 3, 'no anchor'],
    ['a: &hunter2 [*hunter2]', 1, 'its own anchor'],
    ['a: !!int hunter2', 1, 'its tag'],
    ['a: {{ hunter2 }}', 1, 'template'],
    ['a: 1\n~: hunter2', 2, 'null'],
    ['<<: hunter2', 1, 'merged'],
    ['hunter2: .inf', 1, 'infinity'],
    ['a: 1\nb: hunter2\u0001', 2, 'control character'],
    ['```yaml\na: hunter2\n```', 1, 'code fence'],
    ['a:\u00A0hunter2\nb: 1', 1, 'no-break space'],
    ['a: 1\n<<<<<<< HEAD\nb: hunter2', 2, 'merge conflict'],
    ['{"a": 1}\n{"b": "hunter2"', 2, 'bracket'],
  ])('refuses %j with the line and the cause, and quotes none of it', (text, line, cause) => {
    const message = refusal(text);
    expect(message).toContain(`f.yaml:${line}: `);
    expect(message).toContain(cause);
    expect(message).not.toContain('hunter');
  });

  it('refuses repeated keys on request, but not a key that overrides a merged one', () => {
    expect(refusal('a: 1\nb: {<<: {c: 1}, c: 2}\n"a": 2', { repeatedKeys: 'error' })).toBe(
      'f.yaml:3: the key "a" is already set on line 1; keep one',
    );
  });

  it('bounds what aliases expand to', () => {
    const levels = Array.from({ length: 30 }, (_, i) => `l${i + 1}: &l${i + 1} [*l${i}, *l${i}, *l${i}]`);
    expect(refusal([`l0: &l0 ${'x'.repeat(1000)}`, ...levels].join('\n'))).toContain('aliases expand');
  });

  it('bounds nesting, also where aliases build it', () => {
    const nested = (depth: number, core: string) => `${'['.repeat(depth)}${core}${']'.repeat(depth)}`;
    expect(values(nested(150, ''))).toHaveLength(1);
    expect(refusal(nested(100_000, ''))).toContain('nested too deeply');
    expect(refusal('- '.repeat(100_000))).toContain('nested too deeply');
    expect(refusal(`a: &a ${nested(150, '1')}\nb: ${nested(150, '*a')}`)).toContain('nested too deeply');
  });

  it('throws nothing but an InputError, whatever the text', () => {
    const pieces = ['a', ': ', '- ', '? ', '\n', '  ', '\t', '&a ', '*a', '<<', '---', '...', '!!int ', "\\'"];
    const piece = fc.constantFrom(...pieces, ...'{}[],"\'|>#!%:1'.split(''));
    fc.assert(
      fc.property(fc.string({ unit: piece, maxLength: 25, size: 'max' }), (text) => {
        try {
          values(text);
        } catch (error) {
          expect(error).toBeInstanceOf(InputError);
        }
      }),
      { ...SEEDED, numRuns: 5000 },
    );
  });
});
