import fc from 'fast-check';
import { expect, it } from 'vitest';
import {
  EVERY,
  formatPath,
  overlaps,
  parsePath,
  within,
  type FieldPath,
  fromServerFieldPath,
} from '../../src/json/path.js';
import { awkwardText, SEEDED } from './arbitraries.js';

it.each<[string, FieldPath]>([
  ['spec.ports[*].port', ['spec', 'ports', EVERY, 'port']],
  ['parameters["csi.storage.k8s.io/fstype"]', ['parameters', 'csi.storage.k8s.io/fstype']],
  ['data["*"]', ['data', '*']],
])('reads and writes %s', (text, path) => {
  expect(parsePath(text)).toEqual(path);
  expect(formatPath(path)).toBe(text);
});

it('also reads a leading dot and single quotes, as in JSONPath', () => {
  expect(parsePath(".metadata.labels['a.b']")).toEqual(['metadata', 'labels', 'a.b']);
});

it('reads back any path that it writes', () => {
  const paths = fc.array(fc.oneof(awkwardText, fc.constant<typeof EVERY>(EVERY)), { minLength: 1 });
  fc.assert(
    fc.property(paths, (path) => {
      expect(parsePath(formatPath(path))).toEqual(path);
    }),
    SEEDED,
  );
});

it.each(['', '.', 'a.', 'a..b', 'a[0]', 'a[*]b', 'a b', 'a["b]', 'a/b', 'a["\t"]'])(
  'refuses %j and shows the right form',
  (text) => {
    expect(() => parsePath(text)).toThrow(/write it like spec\.ports/);
  },
);

it('compares paths by whole steps', () => {
  expect(within(['spec', 'ports', EVERY], ['spec', 'ports'])).toBe(true);
  expect(within(['spec'], ['spec'])).toBe(true);
  expect(within(['spec'], ['spec', 'ports'])).toBe(false);
  expect(overlaps(['spec'], ['spec', 'ports'])).toBe(true);
  expect(overlaps(['spec', 'port'], ['spec', 'ports'])).toBe(false);
});

it.each([
  ['spec.ports[0].port', 'spec.ports[*].port'],
  ['data[.dockerconfigjson]', 'data[".dockerconfigjson"]'],
  ['spec.resources.requests[storage]', 'spec.resources.requests.storage'],
  ['parameters["a]0"]', 'parameters["a]0"]'],
  ['data["0"]', 'data["0"]'],
  ['<nil>', '<nil>'],
])("a server's name for a field, %s, is restated as %s", (text, restated) => {
  expect(fromServerFieldPath(text)).toBe(restated);
});
