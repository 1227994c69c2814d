import * as z from 'zod';
import type { Manifest } from '../../release/snapshot/format.js';

const claimShape = { namespace: z.string(), name: z.string() };

const snapshotSummarySchema = z.object({
  id: z.string(),
  createdAt: z.string().describe("When etcd was read, in RFC 3339's format."),
  kubernetesVersion: z.string(),
  quiesced: z.boolean().describe("Whether the tenant's Pods were stopped while their volumes were read."),
  bytes: z.number().describe('The size of all that it holds.'),
  addedBytes: z.number().describe('How much the repository grew when it was stored.'),
  volumes: z.array(z.object({ ...claimShape, bytes: z.number() })).describe('The PVCs whose files it holds.'),
  unreadVolumes: z
    .array(z.object({ ...claimShape, reason: z.string() }))
    .describe('The PVCs whose files it lacks, in part or wholly.'),
});

export const createdSnapshotSchema = snapshotSummarySchema.describe('The JSON output of vcsync snapshot create.');

export const snapshotListSchema = z
  .object({ snapshots: z.array(snapshotSummarySchema).describe('Oldest first.') })
  .describe('The JSON output of vcsync snapshot list.');

export type SnapshotSummary = z.output<typeof snapshotSummarySchema>;

export function summaryOf(manifest: Manifest): SnapshotSummary {
  const { id, createdAt, kubernetesVersion, isQuiesced, etcd, releaseState, volumes, unreadVolumes } = manifest;
  const parts = [etcd, releaseState, ...volumes.map(({ part }) => part)];
  return {
    id,
    createdAt,
    kubernetesVersion,
    quiesced: isQuiesced,
    bytes: parts.reduce((sum, { bytes }) => sum + bytes, 0),
    addedBytes: parts.reduce((sum, { addedBytes }) => sum + addedBytes, 0),
    volumes: volumes.map(({ namespace, name, part }) => ({ namespace, name, bytes: part.bytes })),
    unreadVolumes,
  };
}
