import { hash } from 'node:crypto';
import type { RestoreInput } from './input.js';

/** Returns the UID that takes the place of another. It is the same each time that one restore is run. */
export function derivedUid({ restoreId }: Pick<RestoreInput, 'restoreId'>, uid: string): string {
  const hex = hash('sha256', JSON.stringify([restoreId, uid]));
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*$/, '$1-$2-8$3-8$4-$5');
}

/** Returns the UID of the restored cluster's `kube-system` namespace. */
export function restoredIdentity(restore: RestoreInput): string {
  return restore.isClone ? derivedUid(restore, restore.index.identity) : restore.index.identity;
}
