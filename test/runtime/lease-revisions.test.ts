import { expect, it } from 'vitest';
import { LeaseRevisions } from '../../src/runtime/election/lease-revisions.js';

it.for([
  { when: 'at a first start', holder: 'thisReplicaOrNone', seen: [], lost: undefined },
  { when: 'after an ordinary failover', holder: 'anotherReplica', seen: ['10', '20'], lost: undefined },
  { when: 'after a restore under this leader', holder: 'thisReplicaOrNone', seen: ['10', '90', '10'], lost: '90' },
  { when: 'after a restore under another leader', holder: 'anotherReplica', seen: ['10', '90', '10'], lost: '90' },
  { when: 'if another has led since the restore', holder: 'anotherReplica', seen: ['90', '10', '20'], lost: undefined },
] as const)('taking the Lease $when shows the lost revision $lost, and only once', ({ holder, seen, lost }) => {
  const revisions = new LeaseRevisions();
  for (const revision of seen) revisions.observe(revision, holder);
  revisions.noteTaking();
  expect(revisions.noteTaken('30')?.seenRevision).toBe(lost);
  revisions.noteTaking();
  expect(revisions.noteTaken('31')).toBeUndefined();
});

it('does not count a later write that the watch shows before the answer arrives', () => {
  const revisions = new LeaseRevisions();
  revisions.noteTaking();
  revisions.observe('31', 'thisReplicaOrNone');
  expect(revisions.noteTaken('30')).toBeUndefined();
});
