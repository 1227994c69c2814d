import { createHash, createHmac } from 'node:crypto';
import { expect, test } from 'vitest';
import { decodeFieldDigests } from '../../src/compare/field-digests.js';
import { shapeFromCrd, UNKNOWN_KIND } from '../../src/compare/shape.js';
import { WantedObject } from '../../src/converge/decide/comparison.js';
import { PLAIN_NAME_ANNOTATION } from '../../src/converge/names.js';
import { secret } from '../../src/kinds/config-data.js';
import { widget, WIDGETS } from './fixtures.js';

const wantedOf = (spec: any, metadata: any = {}) =>
  new WantedObject(
    widget(spec, { name: 'w', ...metadata }),
    shapeFromCrd(WIDGETS, 'v1')!,
    { group: '', kind: 'Widget' },
    '',
  );
const digest = (text: string) => createHash('sha256').update(text).digest('base64url').slice(0, 8);

// Copies in clusters hold this format. A change to it needs a new version, and a reader for the old one.
test('version 1 of the memory is stored as this very text', () => {
  const spec = {
    parts: [{ name: 'z', a: 'é' }, { name: 'y' }],
    count: 2n ** 53n + 1n,
    args: ['a', 'b'],
    rules: [{ b: '2', a: '1' }],
    tags: ['t'],
    free: { b: null, 10: {}, 9: true },
  };
  expect(wantedOf(spec, { labels: { app: 'web' } }).encode()).toMatchInlineSnapshot(
    `"{"v":1,"f":{"metadata":{"labels":{"app":"veFIliTD"}},"spec":{"args":"BHPvLcDT:2","count":"ocNnwpFY","free":{"9":"tb6kG2xi","10":{},"b":"dCNOmK_n"},"parts":{"=z":{"a":"8ohgF-nH","name":"IMQAVXrw"},"=y":{"name":"K8mDpZQi"}},"rules":"vyXsu5Yv:1","tags":{"=t":"jKXYFWb4"}}}}"`,
  );
});

test('a digest is the start of the SHA-256 of sorted JSON', () => {
  const { f } = JSON.parse(wantedOf({ rules: [{ b: '2', a: '1' }] }).encode());
  expect(f.spec.rules).toBe(`${digest('[{"a":"1","b":"2"}]')}:1`);
});

test('a subtree that is too large is stored as the digest of its memory', () => {
  const keys = Array.from({ length: 3000 }, (_, index) => `key-${index}`).sort();
  const mapTo = (value: string) => Object.fromEntries(keys.map((key) => [key, value]));
  expect(JSON.parse(wantedOf({ count: 1, map: mapTo('a') }).encode()).f.spec).toEqual({
    count: digest('1'),
    map: `~${digest(JSON.stringify(mapTo(digest('"a"'))))}`,
  });
});

test("a Secret's digests are keyed", () => {
  const manifest = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { pin: '1234' } };
  const keyed = createHmac('sha256', 'the key')
    .update(`"${btoa('1234')}"`)
    .digest('base64url')
    .slice(0, 8);
  expect(new WantedObject(manifest, UNKNOWN_KIND, secret, 'the key').encode()).toBe(
    `{"v":1,"f":{"data":{"pin":"${keyed}"},"metadata":{}}}`,
  );
});

test.each(['', '{"v":1', 'null', '[]', '{"v":2,"f":{}}', '{"v":1}', '{"v":1,"f":{"a":1}}', '{"v":1,"f":{"a":[]}}'])(
  'the text %j counts as no memory',
  (text) => expect(decodeFieldDigests(text)).toBeUndefined(),
);

test('a fingerprint follows the wanted state, and not the name that it goes by', () => {
  const { fingerprint } = wantedOf({ count: 1 });
  expect(wantedOf({ count: 1 }, { name: 'w-1', annotations: { [PLAIN_NAME_ANNOTATION]: 'w' } }).fingerprint).toBe(
    fingerprint,
  );
  expect(wantedOf({ count: 1 }, { annotations: { a: 'w' } }).fingerprint).not.toBe(fingerprint);
  expect(wantedOf({ count: 2 }).fingerprint).not.toBe(fingerprint);
});
