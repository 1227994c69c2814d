import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { recordName, translatedName } from '../../src/mirror/mapping/names.js';
import { ReferenceIndex } from '../../src/mirror/cache/reference-index.js';
import { escapedKey } from '../../src/mirror/mapping/escaped-keys.js';

const seeded = { seed: 20261225, numRuns: 2000 };
const label = fc.stringMatching(/^[a-z0-9]([-a-z0-9]{0,40}[a-z0-9])?$/);
const source = fc.record({
  namespace: fc.option(label, { nil: undefined }),
  name: fc.array(label, { minLength: 1, maxLength: 5 }).map((parts) => parts.join('.')),
});

describe('stored names', () => {
  it('stay as they were released', () => {
    expect(translatedName('team-a', { namespace: 'default', name: 'settings' })).toBe(
      'settings-default-team-a-coo5mdgjjkq',
    );
    expect(translatedName('team-a', { name: 'efs' })).toBe('efs-team-a-7cnqcdix337');
    expect(translatedName('team-a', { namespace: 'default', name: 'web' }, 'tokens')).toBe(
      'tokens-web-default-team-a-xgae5znyonr',
    );
    expect(recordName({ name: 'team-a', hostNamespace: 'a' })).toEqual({
      namespace: 'a',
      name: 'vcsync.tenant.team-a',
    });
  });

  it('are valid DNS names of at most 63 characters, which end in a hash', () => {
    fc.assert(
      fc.property(label, source, (tenant, name) => {
        const translated = translatedName(tenant, name);
        expect(translated).toMatch(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*-[a-z2-7]{11}$/);
        expect(translated.length).toBeLessThanOrEqual(63);
      }),
      seeded,
    );
  });

  it('differ wherever the same letters are split differently', () => {
    const splits = [
      ['a-b', 'c', 'd'],
      ['a', 'b-c', 'd'],
      ['a', 'b', 'c-d'],
      ['a-b-c', undefined, 'd'],
    ] as const;
    expect(new Set(splits.map(([name, namespace, tenant]) => translatedName(tenant, { namespace, name }))).size).toBe(
      splits.length,
    );
  });
});

it("a tenant's keys never become ours, and never collide", () => {
  const keys = [
    'app',
    'vcsync.io/tenant',
    'nested.vcsync.io/tenant',
    'nested.nested.vcsync.io/tenant',
    'myvcsync.io/x',
  ].map(escapedKey);
  expect(keys).toEqual([
    'app',
    'nested.vcsync.io/tenant',
    'nested.nested.vcsync.io/tenant',
    'nested.nested.nested.vcsync.io/tenant',
    'myvcsync.io/x',
  ]);
});

it('an object is referred to for as long as any referrer names it', () => {
  const references = new ReferenceIndex();
  expect(references.set('one', ['a', 'b', 'a'])).toEqual(['a', 'b']);
  expect(references.set('two', ['b'])).toEqual([]);
  expect(references.set('one', ['c'])).toEqual(['a', 'c']);
  expect(references.set('two', [])).toEqual(['b']);
  expect(['a', 'b', 'c'].map((key) => references.has(key))).toEqual([false, false, true]);
});
