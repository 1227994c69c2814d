import fc from 'fast-check';
import { expect, it } from 'vitest';
import { ObjectCache } from '../../src/kube/informer/object-cache.js';
import { selects } from '../../src/kube/selector.js';
import { TokenBucket } from '../../src/kube/client/token-bucket.js';
import { LineSplitter } from '../../src/kube/client/watch.js';

const object = (metadata: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  type: 'Opaque',
  metadata: { name: 'a', ...metadata },
});

it('finds the same lines wherever the bytes are cut', () => {
  const line = fc.string({ unit: fc.constantFrom('a', '\r', '\u2028', 'é', '😀') });
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 9 }), (lines, size) => {
    const bytes = Buffer.from(lines.map((text) => `${text}\n`).join(''));
    const splitter = new LineSplitter();
    const found = [];
    for (let start = 0; start < bytes.length; start += size)
      found.push(...splitter.push(bytes.subarray(start, start + size)));
    expect([found, splitter.pendingBytes]).toEqual([lines, 0]);
  });
  fc.assert(property, { seed: 1 });
});

it('lets a burst through, spaces the rest evenly, and saves up no more than the burst', () => {
  const bucket = new TokenBucket(10, 2);
  expect([0, 0, 0, 0, 100, 9000, 9000, 9000].map((now) => bucket.reserve(now))).toEqual([
    0, 0, 100, 200, 200, 0, 0, 100,
  ]);
});

it.each([
  [{ labelSelector: 'tier=web,example.io/on' }, true],
  [{ labelSelector: 'tier in (db, web),!absent,absent!=x,absent notin (x)' }, true],
  [{ labelSelector: 'tier==db' }, false],
  [{ labelSelector: 'tier notin (db,web)' }, false],
  [{ labelSelector: '!tier' }, false],
  [{ labelSelector: 'constructor' }, false],
  [{ fieldSelector: 'metadata.name=a,type!=tls,spec.nodeName=' }, true],
  [{ fieldSelector: 'metadata.name=b' }, false],
  [{ namespace: 'other' }, false],
])('knows whether %j selects an object', (selection, expected) => {
  expect(selects(selection, object({ namespace: 'ours', labels: { tier: 'web', 'example.io/on': '' } }))).toBe(
    expected,
  );
});

it('forgets an observed object once a later list lacks it, though a wiped server counts from the start', () => {
  const cache = new ObjectCache();
  const observed = object({ resourceVersion: '1000' });
  cache.observe(observed);
  cache.beginList();
  expect([cache.replace([], '7'), cache.size]).toEqual([[{ before: observed }], 0]);
});

it('forgets an observed object that a bookmark passes, comparing versions as numbers', () => {
  const cache = new ObjectCache();
  const observed = object({ resourceVersion: '10' });
  cache.observe(observed);
  expect([cache.advance('9'), cache.advance('10')]).toEqual([[], [{ before: observed }]]);
});

it('reports an object that a restored server holds differently under the same version', () => {
  const cache = new ObjectCache();
  const [before, after] = [object({ resourceVersion: '5' }), object({ resourceVersion: '5', labels: { a: 'b' } })];
  cache.replace([before], '5');
  expect(cache.replace([after], '5')).toEqual([{ before, after }]);
});
