import { expect, it } from 'vitest';
import { closestMatch } from '../../src/config/closest-match.js';

const words = ['name', 'naming', 'hostNamespace', 'host', 'kind', 'create-first', 'storageclasses'];

it.each([
  ['nmae', 'name'],
  ['namng', 'naming'],
  ['HOST_NAMESPACE', 'hostNamespace'],
  ['namespace', 'hostNamespace'],
  ['createFirst', 'create-first'],
  ['storageclass', 'storageclasses'],
])('takes %s for %s', (typed, meant) => {
  expect(closestMatch(typed, words)).toBe(meant);
});

it.each(['', 'x', 'port', 'replicas'])('suggests nothing for %j', (typed) => {
  expect(closestMatch(typed, words)).toBeUndefined();
});
