// Takes the books back to a backup of one cluster. What ran, and what got a volume, is never forgotten.
import { sourceUidOf, type Books, type SyncContext } from './books.js';
import { claims, pods, SLOTS, sourceAt } from './kinds.js';
import type { Side } from './stage.js';

const BOOKS_OF = {
  virtual: ['written', 'namespaces', 'ownSecrets'],
  host: ['foreign', 'shared', 'notes'],
} as const;

/** Returns the function that takes the books of that cluster back. */
export function backUpBooks(books: Books, side: Side) {
  const saved = BOOKS_OF[side].map((name) => [books[name], new Map(books[name])] as const);
  return () => {
    for (const [map, entries] of saved) {
      map.clear();
      for (const [key, value] of entries) map.set(key, value);
    }
  };
}

/** Finds the Pods and PVCs that the restore has parted from their copies, or has given their copies back. */
export async function matchSpentCopies({ stage: { host, virtual }, books }: SyncContext) {
  for (const kind of [pods, claims]) {
    const copies = await host.list(kind.resource);
    const matched = new Set<string>();
    for (const slot of SLOTS.filter((one) => one.kind === kind)) {
      const uid = books.written.get(slot.id)?.metadata.uid;
      const spent = books.spent.get(uid);
      if (!spent) continue;
      const hasCopy = copies.some(({ metadata, spec }) => metadata.uid === spent && (spec.nodeName ?? spec.volumeName));
      if (hasCopy && (await virtual.read(sourceAt(slot)))) {
        books.evicted.delete(uid);
        matched.add(spent);
      } else books.evicted.add(uid);
    }
    if (kind !== claims) continue;
    for (const copy of copies) {
      const { uid } = copy.metadata;
      if (books.spent.get(sourceUidOf(copy)) === uid && !matched.has(uid)) books.kept.set(uid, copy);
    }
  }
}
