import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import type { ObjectName } from '../../kube/object.js';
import { runsSchema } from './runs.js';
import { stoppedPodsSchema } from './stopped-pods.js';

export const RECORD_VERSION = 1;

/** The limit on the entries of `replaced`. The oldest are dropped, which allows one more replace of those objects. */
const MAX_REPLACED = 2000;

const problemSchema = z.object({
  state: z.enum([
    'blocked',
    'conflict',
    'refused',
    'stuck',
    'held',
    'ignored',
    'drifted',
    'contested',
    'notConverging',
    'kept',
    'warning',
  ]),
  /** A digest of everything that caused the problem. The problem lasts until the digest changes. */
  basis: z.string(),
  fields: z.array(z.string()),
  message: z.string(),
});

const stringMap = z.custom<Record<string, string>>((value) => typeof value === 'object' && value !== null);

export const PROBLEM_STATES = problemSchema.shape.state.options;

const intentSchema = z.object({
  strategy: z.enum(['recreate', 'orphan', 'create-first']),
  /** Set if adopted Pods do not match the replacement, and the rule allows restarting them. */
  restartsPods: z.boolean(),
  timeoutMs: z.number(),
  /** A digest of the wanted state. */
  wanted: z.string(),
  fields: z.array(z.string()),
  /** The old objects to delete. Under `create-first` there are several if a replacement is itself replaced. */
  retiring: z.array(z.object({ name: z.string(), uid: z.string() })),
  /** Set once the replace has started again, because someone restored the old object under a new UID. */
  wasRestarted: z.literal(true).optional(),
  /** What other writers added to the old object, which the replacement gets too. A field's value is JSON text. */
  kept: z.object({
    labels: stringMap,
    annotations: stringMap,
    fields: z.array(z.object({ path: z.array(z.string()), json: z.string() })),
  }),
  /** Set if the replacement is handed back to another tool. The objects are JSON text. */
  handBack: z
    .object({
      version: z.literal(1),
      /** The validated replacement, with the field managers that it is to get. */
      successor: z.string(),
      /** The old object as it was before a step of the replace patched it. */
      unprepared: z.string().optional(),
    })
    .optional(),
});

const brakeSchema = z.discriminatedUnion('is', [
  z.object({ is: z.literal('set'), reason: z.string(), stopsAllWrites: z.literal(true).optional() }),
  /** The operator has allowed this many orphans to be deleted, with `vcsync resume`. */
  z.object({ is: z.literal('released'), orphans: z.number() }),
]);

export const recordSchema = z.looseObject({
  version: z.literal(RECORD_VERSION),
  /** The HMAC key for all digests of Secret values. */
  digestKey: z.string(),
  /** The UID of the source cluster's `kube-system` namespace. */
  identity: z.string().optional(),
  /** The pattern that the tenant was first started with, if it had one. */
  hostNamespaces: z.object({ version: z.literal(1), pattern: z.string() }).optional(),
  brake: brakeSchema.optional(),
  /** Set when the host has answered with an older revision than before. The value is the message for the operator. */
  hostRollbackReason: z.string().optional(),
  /** When `vcsync resume` last released the brake. */
  resumedAt: z.string().optional(),
  /** When `vcsync resume` last accepted an older state of the tenant's cluster, or another cluster. */
  revisionsResetAt: z.string().optional(),
  /** Other tenant names under which Pods of this cluster were bound to nodes, and that `vcsync resume` has accepted. */
  formerTenants: z.array(z.string()).optional(),
  /** The Pods whose copies were deleted for a sleep, and that the syncer has yet to end. */
  sleep: stoppedPodsSchema.optional(),
  /** The newest complete snapshot of the tenant. `vcsync snapshot create` stores it, and the syncer only reads it. */
  snapshot: z
    .object({ version: z.literal(1), id: z.string(), createdAt: z.string(), unreadVolumeCount: z.int().default(0) })
    .optional(),
  /** The problems of each object that have been reported. The field's name is a stored format. */
  verdicts: z.record(z.string(), z.array(problemSchema)).default({}),
  /** The replaces that are in progress. */
  replacing: z.record(z.string(), intentSchema).default({}),
  /** For each object, a digest of the wanted state that it was last replaced for. */
  replaced: z.record(z.string(), z.string()).default({}),
  /** The current name of each object that `create-first` has renamed. */
  names: z.record(z.string(), z.string()).default({}),
  /**
   * For each resource, the status fields that the receiving server drops or fills in. They do not count as differences.
   */
  unstored: z.record(z.string(), z.array(z.string())).default({}),
  /** A bundle's objects, each with the apiVersion and kind that it was applied as, and whether it asked to be kept. */
  inventory: z
    .record(z.string(), z.object({ apiVersion: z.string(), kind: z.string(), keep: z.literal(true).optional() }))
    .default({}),
  runs: runsSchema.optional(),
});

/** The stored state of one tenant or bundle, apart from the annotations on its objects. The tables use target keys. */
export type RecordState = z.output<typeof recordSchema>;
export type Problem = z.output<typeof problemSchema>;
export type ReplaceIntent = z.output<typeof intentSchema>;

export function emptyRecord(): RecordState {
  return recordSchema.parse({ version: RECORD_VERSION, digestKey: randomBytes(32).toString('base64') });
}

/** Sets or removes one entry of a draft. */
export function setEntry<T>(table: Record<string, T>, key: string, value: T | undefined): void {
  if (value === undefined) Reflect.deleteProperty(table, key);
  else table[key] = value;
}

/** Returns the name that an object has now. It differs from the original one after a `create-first` replace. */
export function currentNameOf({ names }: RecordState, { key, name }: { key: string; name: ObjectName }): string {
  return names[key] ?? name.name;
}

function tablesOf({ verdicts, replacing, replaced, names }: RecordState): object[] {
  return [verdicts, replacing, replaced, names];
}

export function forgetTarget(draft: RecordState, key: string): void {
  for (const table of tablesOf(draft)) Reflect.deleteProperty(table, key);
}

export function hasReplaceEntries({ replacing, replaced, names }: RecordState, key: string): boolean {
  return [replacing, replaced, names].some((table) => key in table);
}

/** The key of the problems with an object's other writes, such as its status. The suffix is a stored format. */
export const extraWritesKey = (key: string): string => `${key}#`;

/** The key under which an object's long wait or repeated failure is recorded. The suffix is a stored format. */
export const stallKey = (key: string): string => `${key}#stall.v1`;

/** The key of the problems that a bundle finds outside `converge`. The suffix is a stored format. */
export const bundleProblemsKey = (key: string): string => `${key}#bundle.v1`;

/** The key of the object that an entry of the record is about. */
export const objectKeyOf = (recordKey: string): string => recordKey.replace(/#(stall\.v1|bundle\.v1)?$/, '');

/** Returns every key that has an entry in one of the record's tables. */
export function recordedKeys(state: RecordState): string[] {
  return tablesOf(state).flatMap((table) => Object.keys(table));
}

export function trimToLimits(draft: RecordState): void {
  if (draft.runs) draft.runs = { ...draft.runs, history: draft.runs.history.slice(0, draft.runs.limit) };
  for (const key of Object.keys(draft.replaced).slice(0, -MAX_REPLACED)) setEntry(draft.replaced, key, undefined);
}
