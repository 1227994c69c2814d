import { expect, it } from 'vitest';
import { olderView, RevisionHistory } from '../../src/kube/informer/revision-history.js';

it.each([
  ['forgets every revision if no list was out of date', [90], [95], '0'],
  ['accepts the revision of an out-of-date list', [90, 10], [], '10'],
  ['keeps the revisions that followed an out-of-date list', [90, 10], [12], '12'],
  ['keeps the revision of a list that was current again', [90, 10, 91], [], '91'],
  ['accepts the last of several out-of-date lists', [90, 10, 91, 11], [], '11'],
])('a new epoch %s', (_, lists, events, highest) => {
  const history = new RevisionHistory('first');
  for (const revision of lists.map(String)) {
    const view = olderView('pods', history.highest, revision);
    history.record(revision);
    history.recordList([], view);
  }
  for (const revision of events) history.record(String(revision));
  const next = history.forEpoch('second');
  expect([next.highest, next.forEpoch('third').highest]).toEqual([highest, '0']);
});
