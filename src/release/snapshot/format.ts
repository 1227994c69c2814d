// The stored format of a snapshot. docs/reference/snapshots.md describes it.
//
// A snapshot is a set of restic snapshots, which are called its parts here: one for etcd, one for the release's state
// and one for each volume. The manifest names them, and is stored last, so a snapshot that has one is complete.
import * as z from 'zod';
import { isObject, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';

export const FORMAT_VERSION = 1;

const objectSchema = z.custom<KubeObject>((value) => typeof value === 'object' && value !== null);

const partSchema = z.object({
  resticId: z.string().regex(/^[0-9a-f]{64}$/),
  bytes: z.number(),
  /** How much the repository grew. */
  addedBytes: z.number(),
});

/** A PersistentVolumeClaim (PVC), by its namespace and name in the tenant cluster. */
const claimNameSchema = z.object({ namespace: z.string(), name: z.string() });

/** It holds no secret value. */
export const manifestSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  id: z.string(),
  createdAt: z.iso.datetime(),
  release: z.object({ namespace: z.string(), name: z.string() }),
  tenant: z.string(),
  kubernetesVersion: z.string(),
  isQuiesced: z.boolean(),
  etcd: partSchema.extend({ revision: z.string(), keys: z.int() }),
  releaseState: partSchema,
  /** `copy` is the PVC on the host, as it was. */
  volumes: z.array(claimNameSchema.extend({ copy: objectSchema, part: partSchema })),
  /** The PVCs whose files are not in the snapshot, or not all of them. */
  unreadVolumes: z.array(claimNameSchema.extend({ reason: z.string() })),
});

/** What the release keeps on the host. It holds keys, so it must never be printed. */
export const releaseStateSchema = z.object({
  /** The data of the Secret `NAME-authority`. */
  authority: z.record(z.string(), z.string()),
  /** The values that Helm was given, or the spec of the Tenant. Absent if the release has neither. */
  values: z.object({ from: z.enum(['helm', 'tenant']), content: z.custom<JsonObject>(isObject) }).optional(),
  /** The syncer's config file. */
  config: z.string(),
  /** The Secrets of the tenant's record and of its bundles' records. */
  records: z.array(objectSchema),
});

export type Part = z.output<typeof partSchema>;
export type ClaimName = z.output<typeof claimNameSchema>;
export type Manifest = z.output<typeof manifestSchema>;
export type ReleaseState = z.output<typeof releaseStateSchema>;

/**
 * One key of etcd, which is one line of JSON in the part `etcd`. `key` lacks the tenant's prefix, as in
 * `pods/shop/web`. A value that is no readable object, such as an encrypted one, is kept in base64.
 */
export type EtcdEntry =
  { readonly key: string; readonly object: KubeObject } | { readonly key: string; readonly value: string };
