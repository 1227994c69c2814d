import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { ComparePolicy } from '../../src/compare/diff.js';
import { normalize } from '../../src/compare/normalize.js';
import { patchBetween, type Patch } from '../../src/compare/patch.js';
import { shapeFromCrd, type ScalarShape, type Shape } from '../../src/compare/shape.js';
import { Comparison, DIGESTS_ANNOTATION, isAsLastWritten, WantedObject } from '../../src/converge/decide/comparison.js';
import { parseJson, stableJson } from '../../src/json/text.js';
import { formatQuantity, quantityNanos } from '../../src/kinds/quantity.js';
import { awkwardText, json, jsonObject, SEEDED } from '../json/arbitraries.js';
import { COPY, MANIFEST, STYLES, summary, widget, WIDGETS } from './fixtures.js';

const shape = shapeFromCrd(WIDGETS, 'v1')!;
const wantedOf = (spec: any, metadata: any = {}) =>
  new WantedObject(widget(spec, { name: 'w', ...metadata }), shape, { group: 'example.test', kind: 'Widget' }, '');

const isMap = (value: any) => typeof value === 'object' && value !== null && !Array.isArray(value);

/** RFC 7386, on Maps so that no key is special. */
function merged(target: any, patch: any): any {
  if (!isMap(patch)) return patch;
  const result = new Map(isMap(target) ? Object.entries(target) : []);
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) result.delete(key);
    else result.set(key, merged(result.get(key), value));
  }
  return Object.fromEntries(result);
}

/** The `add` and `remove` of RFC 6902, on objects. */
function operated(target: any, [key, ...rest]: string[], operation: any): any {
  const result = new Map(Object.entries(target));
  if (rest.length > 0) result.set(key!, operated(result.get(key!), rest, operation));
  else if (operation.op === 'add') result.set(key!, operation.value);
  else expect(result.delete(key!)).toBe(true);
  return Object.fromEntries(result);
}

function patched(target: any, patch: Patch | undefined): any {
  if (!patch) return target;
  const body: any = parseJson(stableJson(patch.body));
  if (patch.type === 'merge') return merged(target, body);
  const keysOf = (pointer: string) =>
    pointer
      .split('/')
      .slice(1)
      .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
  return body.reduce((last: any, operation: any) => operated(last, keysOf(operation.path), operation), target);
}

/** Any mutation of a frozen input throws. */
function frozen<T>(value: T): T {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

function mended(wanted: WantedObject, live: any, style: ComparePolicy): any {
  frozen([wanted.object, wanted.digests, live]);
  const comparison = new Comparison(wanted, live, style, true);
  const next = patched(live, comparison.patch(comparison.differences));
  const again = new Comparison(wanted, next, style, true);
  expect(summary(again)).toEqual([]);
  expect(again.patch([])).toBeUndefined();
  return next;
}

const key = fc.oneof(awkwardText, fc.constantFrom('hasOwnProperty', 'valueOf', '0', '10', '2', '~', '=a', '!'));
const text = fc.oneof(fc.constantFrom('a', 'b'), awkwardText);
const mapOf = (values: fc.Arbitrary<any>) =>
  fc.array(fc.tuple(key, values), { maxLength: 5 }).map((pairs) => Object.fromEntries(pairs));
const some = (fields: Record<string, fc.Arbitrary<any>>, requiredKeys: string[] = []) =>
  fc.record(fields, { requiredKeys, noNullPrototype: true });
const part = some({ name: fc.oneof(fc.constantFrom('a', 'b', 'c'), key), a: text }, ['name']);
const fields = {
  free: fc.oneof(jsonObject, mapOf(json)),
  count: fc.constantFrom<any>(0, 1, 2n ** 53n + 1n, 2n ** 53n + 2n),
  options: some({ a: text }),
  map: mapOf(text),
  args: fc.array(text, { maxLength: 3 }),
  rules: fc.array(some({ a: text, b: text }), { maxLength: 2 }),
  tags: fc.uniqueArray(text, { maxLength: 3 }),
  parts: fc.uniqueArray(part, { maxLength: 5, selector: ({ name }) => name }),
};
const spec = some(fields);
const specWithRepeats = some({ ...fields, parts: fc.array(part, { maxLength: 5 }) });

/** The order of a set means nothing. */
const meaning = (value: any) => stableJson({ ...value, tags: value.tags?.toSorted() });

/** The `fieldsV1` that names all of a Widget's spec. */
function fieldsOf(value: any, name = ''): any {
  const pairs: [string, any][] = isMap(value)
    ? Object.entries(value).map(([key, item]) => [`f:${key}`, fieldsOf(item, `${name}/${key}`)])
    : [];
  if (name === '/parts')
    pairs.push(...value.map((item: any) => [`k:${stableJson({ name: item.name })}`, fieldsOf(item, 'item')]));
  if (name === '/tags') pairs.push(...value.map((item: any) => [`v:${stableJson(item)}`, {}]));
  return Object.fromEntries(pairs);
}

function managed(object: any, specs: Record<string, any>): any {
  const managedFields = Object.entries(specs).map(([manager, own]) => ({
    manager,
    fieldsV1: { 'f:spec': fieldsOf(own) },
  }));
  return { ...object, metadata: { ...object.metadata, managedFields } };
}

describe('normalizing', () => {
  const scalar = (format: ScalarShape['format']): Shape => ({ type: 'scalar', format, typed: true, omitsEmpty: true });
  const struct = (inner: Record<string, Shape>): Shape => ({
    ...{ type: 'struct', typed: true, omitsEmpty: true, fieldNames: Object.keys(inner) },
    field: (name) => new Map(Object.entries(inner)).get(name),
  });
  const digits = fc.stringMatching(/^\d{0,20}$/);
  const suffix = fc.constantFrom('', 'n', 'm', 'k', 'E', 'Ki', 'Gi', 'Ei', 'e3', 'E-12', 'e+20');
  const quantity = fc
    .tuple(fc.constantFrom('', '+', '-'), digits, fc.constantFrom('', '.'), digits, suffix)
    .map((parts) => parts.join(''));
  const time = fc
    .tuple(
      fc.date({ min: new Date('0000-01-01T00:00:00Z'), max: new Date('9999-12-31T23:59:59Z'), noInvalidDate: true }),
      fc.constantFrom('Z', '+14:00', '-03:30'),
    )
    .map(([date, zone]) => date.toISOString().replace('Z', zone));

  test('twice is normalizing once, for a custom resource and for anything that is not one', () => {
    fc.assert(
      fc.property(fc.oneof(specWithRepeats, json), json, (value, labels) => {
        const once = normalize(frozen(widget(value, { labels })), shape);
        expect(stableJson(normalize(once, shape))).toBe(stableJson(once));
      }),
      SEEDED,
    );
  });

  test.each([
    'quantity',
    'resource',
    'time',
    'microTime',
    'bytes',
    'string',
    'boolean',
    'integer',
    'intOrString',
  ] as const)('twice is normalizing once, for a built-in %s', (format) => {
    const values = scalar(format);
    const root = struct({
      inner: struct({ one: values }),
      map: { type: 'map', values: { ...values, omitsEmpty: false }, typed: true, omitsEmpty: true },
      list: { type: 'list', items: values, identity: undefined, typed: true, omitsEmpty: true },
    });
    const value = fc.oneof(quantity, time, fc.base64String(), json);
    fc.assert(
      fc.property(
        some({ inner: some({ one: value }), map: mapOf(value), list: fc.array(value, { maxLength: 2 }) }),
        (object) => {
          const once = normalize(frozen(object), root);
          expect(stableJson(normalize(once, root))).toBe(stableJson(once));
        },
      ),
      { ...SEEDED, numRuns: 100 },
    );
  });

  test('keeps the value of a quantity', () => {
    fc.assert(
      fc.property(quantity, (asWritten) => {
        const nanos = quantityNanos(asWritten);
        if (nanos !== undefined) expect(quantityNanos(formatQuantity(nanos))).toBe(nanos);
      }),
      SEEDED,
    );
  });

  test('leaves a date that does not exist for the server to refuse', () => {
    const dates = ['2023-02-30T00:00:00Z', '2023-01-01T24:00:00+01:00', '2023-13-01T00:00:00Z'];
    for (const at of dates) expect(normalize({ at }, struct({ at: scalar('time') }))).toEqual({ at });
  });
});

test('a patch between any two objects turns the first into the second', () => {
  fc.assert(
    fc.property(mapOf(json), mapOf(json), (from, to) => {
      const metadata = { resourceVersion: '1' };
      const [live, next] = frozen([
        { ...from, metadata },
        { ...to, metadata },
      ]);
      expect(stableJson(patched(live, patchBetween(live, next)))).toBe(stableJson(next));
    }),
    SEEDED,
  );
});

describe.each(STYLES)('for a $style', (style) => {
  test('a run of patches leaves no difference, and just what is wanted', () => {
    fc.assert(
      fc.property(specWithRepeats, fc.array(specWithRepeats, { minLength: 1, maxLength: 3 }), (first, later) => {
        let live = wantedOf(first).toCreate();
        for (const next of later) {
          live = mended(wantedOf(next), live, style);
          expect(meaning(live.spec)).toBe(meaning(next));
        }
      }),
      SEEDED,
    );
  });

  test('a patch leaves no difference, whatever others have made of the object', () => {
    fc.assert(
      fc.property(specWithRepeats, specWithRepeats, specWithRepeats, (first, drifted, next) => {
        mended(wantedOf(next), { ...wantedOf(first).toCreate(), spec: drifted }, style);
      }),
      SEEDED,
    );
  });

  test("others' fields, entries and items survive a patch", () => {
    const mark = 'their very own';
    const theirs = { options: { b: mark }, map: { [mark]: mark }, tags: [mark], parts: [{ name: mark }] };
    fc.assert(
      fc.property(spec, spec, fc.nat(5), (first, next, place) => {
        const shared = {
          ...first,
          options: { ...first.options, ...theirs.options },
          map: { ...first.map, ...theirs.map },
          tags: (first.tags ?? []).toSpliced(place, 0, mark),
          parts: (first.parts ?? []).toSpliced(place, 0, ...theirs.parts),
        };
        const live = managed({ ...wantedOf(first).toCreate(), spec: shared }, { vcsync: first, other: theirs });
        const { options, map, tags, parts } = mended(wantedOf(next), live, style).spec;
        expect([options.b, map[mark], tags.includes(mark)]).toEqual([mark, mark, true]);
        expect(stableJson(parts.filter(({ name }: any) => name !== mark))).toBe(stableJson(next.parts ?? []));
        expect(parts).toContainEqual({ name: mark });
      }),
      SEEDED,
    );
  });

  test('an object that counts as last written by us needs no patch by the full comparison either', () => {
    const counts = { shortcut: 0, long: 0 };
    const mostlyNot = <T>(value: fc.Arbitrary<T>) => fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, value);
    fc.assert(
      fc.property(
        fc.record({
          first: specWithRepeats,
          defaults: spec,
          admitted: mostlyNot(specWithRepeats),
          theirs: mostlyNot(spec),
          next: mostlyNot(specWithRepeats),
        }),
        ({ first, defaults, admitted, theirs, next }) => {
          const ours = { ...defaults, ...first, ...admitted };
          const stored = { ...wantedOf(first).toCreate(), spec: { ...ours, ...theirs } };
          const live = managed(stored, { vcsync: ours, ...(theirs && { other: theirs }) });
          const wanted = wantedOf(next ?? first);
          const takesShortcut = isAsLastWritten(wanted, live);
          counts[takesShortcut ? 'shortcut' : 'long']++;
          if (!takesShortcut) return;
          const comparison = new Comparison(wanted, live, style, true);
          expect(summary(comparison)).toEqual([]);
          expect(comparison.patch([])).toBeUndefined();
        },
      ),
      { ...SEEDED, numRuns: 1000 },
    );
    expect(Math.min(counts.shortcut, counts.long)).toBeGreaterThan(200);
  });

  /** An object whose memory had only so many bytes. */
  function coarse(first: any, bytes: number): any {
    const wanted = wantedOf(first);
    const memory = wanted.encode(wanted.digests, { a: 'a'.repeat(250 * 1024 - 1 - bytes) });
    expect(Buffer.byteLength(memory)).toBeLessThanOrEqual(bytes);
    return { ...wanted.toCreate(), metadata: { name: 'w', annotations: { [DIGESTS_ANNOTATION]: memory } } };
  }
  const bytes = fc.integer({ min: 23, max: 300 });

  test('a coarse memory sees no change where there is none', () => {
    fc.assert(
      fc.property(specWithRepeats, bytes, (first, room) => {
        expect(new Comparison(wantedOf(first), coarse(first, room), style, true).patch([])).toBeUndefined();
      }),
      SEEDED,
    );
  });

  test('a coarse memory misses no change and no dropped key, even without managedFields', () => {
    fc.assert(
      fc.property(specWithRepeats, specWithRepeats, bytes, (first, next, room) => {
        expect(meaning(mended(wantedOf(next), coarse(first, room), style).spec)).toBe(meaning(next));
      }),
      SEEDED,
    );
  });

  test("a coarse memory misses no change and no dropped key beside another writer's key", () => {
    const theirs = { map: { 'their very own': '' } };
    const beside = (own: any) => ({ ...own, map: { ...own.map, ...theirs.map } });
    fc.assert(
      fc.property(spec, spec, bytes, (first, next, room) => {
        const live = managed({ ...coarse(first, room), spec: beside(first) }, { vcsync: first, other: theirs });
        expect(meaning(mended(wantedOf(next), live, style).spec)).toBe(meaning(beside(next)));
      }),
      SEEDED,
    );
  });
});

// Work that grew with the square of these sizes would not end within a test's time limit.
describe('50,000 changes at once', () => {
  const names = Array.from({ length: 50_000 }, (_, index) => `n${index}`);

  test('to the keys of a map make one patch, or are all withheld', () => {
    const mapTo = (value: string) => ({ map: Object.fromEntries(names.map((name) => [name, value])) });
    const comparison = new Comparison(wantedOf(mapTo('2')), wantedOf(mapTo('1')).toCreate(), COPY, true);
    expect(stableJson((comparison.patch(comparison.differences)!.body as any).spec)).toBe(stableJson(mapTo('2')));
    expect(comparison.patch([], comparison.differences)?.body ?? {}).not.toHaveProperty('spec');
  });

  test('to the items of a list are mended in order', () => {
    const parts = names.map((name) => ({ name }));
    const kept = { parts: parts.filter((_, index) => index % 2 === 0) };
    const live = managed({ ...wantedOf({ parts }).toCreate(), spec: kept }, { vcsync: kept });
    const comparison = new Comparison(wantedOf({ parts }), live, MANIFEST, true);
    expect(stableJson(comparison.after(comparison.differences).spec!)).toBe(stableJson({ parts }));
  });
});
