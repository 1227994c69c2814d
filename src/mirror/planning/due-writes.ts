import { patchBetween } from '../../compare/patch.js';
import { nameHash } from '../../converge/names.js';
import type { Problem } from '../../converge/record/record.js';
import { stableJson } from '../../json/text.js';
import { withValueAt } from '../../json/value.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import type { Snapshot } from '../snapshot.js';
import type { Write, Writes } from '../write.js';
import { changedFields } from './changed-fields.js';

export interface DueWrites {
  readonly writes: readonly Write[];
  /** Recorded refusals of wanted writes, which are therefore not sent again yet. */
  readonly knownRefusals: readonly Problem[];
  /** A write of this pass was accepted, and is still wanted. */
  readonly hasIneffectiveWrite: boolean;
}

export function resourceWritten({ kind, to }: SyncSpec, { on }: Write): Resource {
  return on === 'source' ? kind.resource : to.resource;
}

/** Identifies a write in the record. It may cover a Secret's values, which is safe because the record is a Secret. */
export function basisOf(write: Write): string {
  const unversioned = (object: KubeObject): KubeObject =>
    withValueAt(object, ['metadata', 'resourceVersion'], undefined);
  const content =
    write.do === 'update' ? patchBetween(unversioned(write.object), unversioned(write.next)).body : write.do;
  return nameHash(stableJson([write.label, write.object.metadata.uid ?? '', content]));
}

function insteadOfRefused(write: Write, { record, progress }: Snapshot): Write {
  if (!write.ifRefused) return write;
  const basis = basisOf(write);
  const refusal = progress.refusedOrHeld.get(write.label) ?? record.refusedWrites.find((one) => one.basis === basis);
  if (refusal?.state !== 'refused') return write;
  return { ...write.ifRefused(refusal.message.replace(`${write.label}: `, '')), fallbackFor: [write.label] };
}

/** Picks the wanted writes that would change something, and that were not refused, held or already sent. */
export function dueWrites(wanted: Writes, snapshot: Snapshot, refusedLabels: readonly string[] = []): DueWrites {
  const { record, progress, syncSpec, isDryRun } = snapshot;
  const refusedOrHeld = new Set([...refusedLabels, ...progress.refusedOrHeld.keys()]);
  const knownRefusals = new Map<string, Problem>();
  const writes: Write[] = [];
  let hasIneffectiveWrite = false;
  for (const write of wanted.map((one) => one && insteadOfRefused(one, snapshot))) {
    if (!write || refusedOrHeld.has(write.label) || (isDryRun && write.isReport)) continue;
    if (write.after?.some((label) => refusedOrHeld.has(label))) continue;
    if (changedFields(write, record.unstored[resourceName(resourceWritten(syncSpec, write))]).length === 0) continue;
    if (progress.sent.has(write.label)) {
      hasIneffectiveWrite = true;
      for (const label of write.fallbackFor ?? []) knownRefusals.delete(label);
      continue;
    }
    const basis = record.refusedWrites.length > 0 ? basisOf(write) : undefined;
    const refusal = record.refusedWrites.find((one) => one.basis === basis);
    if (refusal) {
      refusedOrHeld.add(write.label);
      knownRefusals.set(write.label, refusal);
    } else {
      writes.push(write);
    }
  }
  return { writes, knownRefusals: [...knownRefusals.values()], hasIneffectiveWrite };
}
