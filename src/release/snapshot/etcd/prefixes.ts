// A restore in an external etcd. It has the steps of folders.ts, with key prefixes in place of folders:
//
//   PREFIX/             The data that the control plane uses.
//   PREFIX:loaded/      The new data, until the switch.
//   PREFIX:previous/    The data from before the first unfinished restore.
//   PREFIX:load.v1/     The keys `loaded` and `switched`. Each has the ID of the restore that finished that step.
//   PREFIX:previous.v1/ The key `complete`, once the previous data has been copied.
import type { KeyRange, StoredValue } from './key-range.js';

async function copy(from: KeyRange, to: KeyRange): Promise<void> {
  await to.replaceWith(from.read(await from.currentRevision()));
}

export async function loadBesidePrefix(
  live: KeyRange,
  restoreId: string,
  values: AsyncIterable<StoredValue>,
): Promise<void> {
  await live.sibling('load.v1').erase();
  await live.sibling('loaded').replaceWith(values);
  await live.sibling('load.v1').put('loaded', restoreId);
}

export async function switchPrefix(live: KeyRange, restoreId: string): Promise<void> {
  const [loadState, previousState] = [live.sibling('load.v1'), live.sibling('previous.v1')];
  if ((await loadState.get('loaded')) !== restoreId)
    throw new Error(`etcd lacks the complete data of this restore below ${live.prefix}:loaded/; run the restore again`);
  if ((await loadState.get('switched')) !== restoreId) {
    if ((await previousState.get('complete')) === undefined) {
      await copy(live, live.sibling('previous'));
      await previousState.put('complete', restoreId);
    }
    await copy(live.sibling('loaded'), live);
    await loadState.put('switched', restoreId);
  }
  await live.sibling('loaded').erase();
}

export async function deleteLoadedPrefix(live: KeyRange): Promise<void> {
  for (const suffix of ['load.v1', 'loaded']) await live.sibling(suffix).erase();
}

export async function deletePreviousPrefix(live: KeyRange): Promise<void> {
  // The state goes first, so that it never describes data that is gone.
  for (const suffix of ['previous.v1', 'load.v1', 'previous', 'loaded']) await live.sibling(suffix).erase();
}
