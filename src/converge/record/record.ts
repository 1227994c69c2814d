import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { runsSchema } from './runs.js';

export const RECORD_VERSION = 1;

/** Beyond this, the oldest entries go. A lost entry allows one more replace. */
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
  /** A digest of all that the verdict rests on. It stands until that changes. */
  basis: z.string(),
  fields: z.array(z.string()),
  message: z.string(),
});

const stringMap = z.custom<Record<string, string>>((value) => typeof value === 'object' && value !== null);

const intentSchema = z.object({
  strategy: z.enum(['recreate', 'orphan', 'create-first']),
  /** Adopted Pods do not fit the replacement, and the rule lets them be restarted. */
  restartsPods: z.boolean(),
  timeoutMs: z.number(),
  /** A digest of the wanted state. */
  wanted: z.string(),
  fields: z.array(z.string()),
  /** The objects that go. `create-first` can gather several, when a successor is itself replaced. */
  retiring: z.array(z.object({ name: z.string(), uid: z.string() })),
  /** What others gave the old object, which the replacement gets too. A field's value is JSON text. */
  kept: z.object({
    labels: stringMap,
    annotations: stringMap,
    fields: z.array(z.object({ path: z.array(z.string()), json: z.string() })),
  }),
});

const brakeSchema = z.discriminatedUnion('is', [
  z.object({ is: z.literal('set'), reason: z.string(), stopsAllWrites: z.literal(true).optional() }),
  /** The operator has agreed to this many orphans. */
  z.object({ is: z.literal('released'), orphans: z.number() }),
]);

export const recordSchema = z.looseObject({
  version: z.literal(RECORD_VERSION),
  /** The key of every digest of a Secret. */
  digestKey: z.string(),
  /** The UID of the source cluster's `kube-system` namespace. */
  identity: z.string().optional(),
  brake: brakeSchema.optional(),
  /** Set while the host has shown an older revision than before, with the message that says so. */
  hostRollbackReason: z.string().optional(),
  /** When `vcsync resume` last released the brake. */
  resumedAt: z.string().optional(),
  /** When it last accepted an older state of the tenant's cluster, or another cluster. */
  revisionsResetAt: z.string().optional(),
  /** The other tenant names under which Pods of this cluster were placed, as accepted by `vcsync resume`. */
  formerTenants: z.array(z.string()).optional(),
  verdicts: z.record(z.string(), z.array(problemSchema)).default({}),
  /** Replaces in progress. */
  replacing: z.record(z.string(), intentSchema).default({}),
  /** The wanted state that each object was last replaced for. */
  replaced: z.record(z.string(), z.string()).default({}),
  /** The names that `create-first` has given. */
  names: z.record(z.string(), z.string()).default({}),
  /** By resource, the status fields that the receiving server drops or fills in. They are no difference. */
  unstored: z.record(z.string(), z.array(z.string())).default({}),
  /** A bundle's objects, each with the apiVersion and kind that it was applied as, and whether it asked to be kept. */
  inventory: z
    .record(z.string(), z.object({ apiVersion: z.string(), kind: z.string(), keep: z.literal(true).optional() }))
    .default({}),
  runs: runsSchema.optional(),
});

/** All that is remembered of one tenant or bundle, beside the memory on each object. Keys are those of targets. */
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
export const updatesKey = (key: string): string => `${key}#`;

/** The key of an object's lasting wait or failure. The suffix is a stored format. */
export const delayKey = (key: string): string => `${key}#delay.v1`;

/** The key of the object that an entry of the record is about. */
export const objectKeyOf = (recordKey: string): string => recordKey.replace(/#(delay\.v1)?$/, '');

/** The keys of every target that the record says something about. */
export function recordedKeys(state: RecordState): string[] {
  return tablesOf(state).flatMap((table) => Object.keys(table));
}

export function trimToLimits(draft: RecordState): void {
  if (draft.runs) draft.runs = { ...draft.runs, history: draft.runs.history.slice(0, draft.runs.limit) };
  for (const key of Object.keys(draft.replaced).slice(0, -MAX_REPLACED)) setEntry(draft.replaced, key, undefined);
}
