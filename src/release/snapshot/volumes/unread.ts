// Why a volume's files are not in a snapshot.
import type { Manifest } from '../format.js';

/** The reasons for which a PVC has no data that a snapshot could lack. */
export const NO_DATA = {
  unbound: 'it is not bound to a volume',
  beingDeleted: 'it is being deleted',
  deleted: 'it was deleted',
} as const;

/** Counts the volumes that have data which the snapshot lacks. */
export function countUnreadVolumes({ unreadVolumes }: Pick<Manifest, 'unreadVolumes'>): number {
  const harmless: string[] = Object.values(NO_DATA);
  return unreadVolumes.filter(({ reason }) => !harmless.includes(reason)).length;
}
