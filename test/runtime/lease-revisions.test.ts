import { describe, expect, it } from 'vitest';
import { LeaseRevisions } from '../../src/runtime/election/lease-revisions.js';

/** The Lease at a revision. It was last renewed at that revision, unless `renewedAt` says otherwise. */
const leaseAt = (revision: number, holderIdentity: string, renewedAt = revision): any => ({
  metadata: { name: 'lease', resourceVersion: String(revision) },
  spec: { holderIdentity, renewTime: `time ${renewedAt}` },
});

function afterSeeing(leases: any[]) {
  const revisions = new LeaseRevisions('us');
  for (const lease of leases) revisions.observe(lease);
  return async (revision: number) =>
    (await revisions.checkTake(async () => Promise.resolve(leaseAt(revision, 'us')))).olderView;
}

describe('taking the Lease', () => {
  it.each([
    ['under this leader', [leaseAt(10, 'us'), leaseAt(90, 'us'), leaseAt(10, 'us')]],
    ['under another leader', [leaseAt(10, 'other'), leaseAt(90, 'other'), leaseAt(10, 'other')]],
    ['and a request for the Lease', [leaseAt(90, 'us'), leaseAt(10, 'other'), leaseAt(11, 'other', 10)]],
  ])('reports an older revision once, after a restore %s', async (_, seen) => {
    const takeAt = afterSeeing(seen);
    expect(await takeAt(30)).toMatchObject({ seenRevision: '90', answeredRevision: '30' });
    expect(await takeAt(31)).toBeUndefined();
  });

  it.each([
    ['at a first start', []],
    ['after an ordinary failover', [leaseAt(10, 'other'), leaseAt(20, 'other')]],
    [
      'if another replica has led since the restore',
      [leaseAt(90, 'other'), leaseAt(10, 'other'), leaseAt(20, 'other')],
    ],
  ])('reports no older revision %s', async (_, seen) => {
    expect(await afterSeeing(seen)(30)).toBeUndefined();
  });

  it('does not count a later write that the watch shows before the response arrives', async () => {
    const revisions = new LeaseRevisions('us');
    const { olderView } = await revisions.checkTake(async () => {
      revisions.observe(leaseAt(31, 'us'));
      return Promise.resolve(leaseAt(30, 'us'));
    });
    expect(olderView).toBeUndefined();
  });
});
