import { expect, it } from 'vitest';
import { SECRETS } from '../../src/converge/record/store.js';
import { ownershipOnly, importabilityOf } from '../../src/mirror/operator-imports/originals.js';

const referrers = [{ key: 'certificates/shop/web', copy: { name: 'web', uid: 'uid-1' }, ownerAnnotation: 'owner' }];
const marked = (tenant: string, resource?: string) => ({
  labels: { 'vcsync.io/tenant': tenant },
  annotations: { owner: 'web', 'vcsync.io/name': 'web', ...(resource && { 'vcsync.io/resource': resource }) },
});
const secret = (metadata: any): any => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'tls', ...metadata } });

it.each([
  ['no marks', {}, 'importable', 'notOwnedByReferrer'],
  ['an owner reference to the copy', { ownerReferences: [{ uid: 'uid-1' }] }, 'importable', 'importable'],
  [
    'an owner reference to an earlier copy',
    { ownerReferences: [{ name: 'web', uid: 'uid-0' }] },
    'importable',
    'notOwnedByReferrer',
  ],
  ['the annotation', { annotations: { owner: 'web' } }, 'importable', 'importable'],
  ['the annotation for another copy', { annotations: { owner: 'api' } }, 'importable', 'notOwnedByReferrer'],
  ["the marks of the referrer's copy", marked('a', 'certificates'), 'importable', 'importable'],
  ["the marks of another tenant's referrer", marked('b', 'certificates'), 'managedByVcsync', 'managedByVcsync'],
  ['the marks of a copy', marked('a', 'secrets'), 'managedByVcsync', 'managedByVcsync'],
  ['the marks of a copy that name no resource', marked('a'), 'managedByVcsync', 'managedByVcsync'],
  ["a companion's label", { labels: { 'vcsync.io/purpose': 'token' } }, 'managedByVcsync', 'managedByVcsync'],
  ["the chart's label", { labels: { 'vcsync.io/release': 'a' } }, 'managedByVcsync', 'managedByVcsync'],
])('judges a Secret with %s, under a translated and under a plain name', (_, metadata, ...expected) => {
  const onHost = ownershipOnly(secret(metadata), ['owner']);
  const results = ['tls-hash', 'tls'].map(
    (name) => importabilityOf({ name: { name: 'tls' }, nameOnHost: { name }, onHost, referrers }, 'a', SECRETS).is,
  );
  expect(results).toEqual(expected);
});

it("keeps none of a Secret's values in the cache", () => {
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'hidden' };
  expect(JSON.stringify(ownershipOnly({ ...secret({ annotations }), data: { a: 'hidden' } }, []))).not.toContain(
    'hidden',
  );
});
