import { expect } from 'vitest';
import type { Bundle } from './bundle.js';

export const ownersOf = (objects: any[]) => objects.map(({ metadata }) => metadata.ownerReferences?.[0].uid);
export const sizesOf = async (bundle: Bundle) =>
  (await bundle.list('pvc')).map(({ spec }) => spec.resources.requests.storage);

/** No claim is terminating, and none has an owner that is gone, so the garbage collector will never take one. */
export async function expectClaimsSafe(bundle: Bundle, claims: Record<string, string>) {
  const alive = [undefined, ...Object.values(await bundle.uids('sts'))];
  const doomed = (await bundle.list('pvc')).filter(
    (claim) => claim.metadata.deletionTimestamp ?? !alive.includes(ownersOf([claim])[0]),
  );
  expect(doomed).toEqual([]);
  expect(await bundle.uids('pvc')).toMatchObject(claims);
}
