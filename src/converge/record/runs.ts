import * as z from 'zod';

const correctionSchema = z.object({
  object: z.string().describe('Its kind, namespace and name.'),
  action: z.string().describe('What the last correction took: `create` for an object that was deleted.'),
  fields: z.array(z.string()),
  writer: z.string().optional().describe('The field manager that made the drift. None is kept for a deletion.'),
  count: z.int(),
});

const changeSchema = z.object({
  object: z.string().describe('Its kind, namespace and name.'),
  action: z.string().describe('`create`, `patch`, `adopt`, `replace` or `delete`.'),
  strategy: z.string().optional().describe('The strategy of a replace.'),
  fields: z.array(z.string()).describe('The first 3 changed fields. For a replace, the immutable ones.'),
});

export const runSchema = z.object({
  number: z.int().describe('Counts the entries from 1.'),
  reasons: z
    .array(z.enum(['first', 'revision', 'spec', 'cluster', 'asked', 'resync', 'retry', 'poll', 'repair']))
    .describe('Why it ran.'),
  revision: z
    .string()
    .optional()
    .describe(
      "A commit, a chart's `VERSION@sha256:DIGEST`, or a keyed digest. Absent where the source was out of reach.",
    ),
  spec: z.string().describe("A keyed digest of the bundle's settings."),
  at: z.string().describe('When it ended.'),
  result: z.enum(['succeeded', 'blocked', 'failed']),
  cause: z.string().optional().describe('Why it did not succeed.'),
  changed: z.int().describe('How many objects it wrote.'),
  changes: z
    .array(changeSchema)
    .optional()
    .describe('Up to 20 of those objects, replaced and deleted ones first. Absent in entries of older releases.'),
  count: z.int().describe('How many runs in a row ended this way: the same failure, or resyncs that found nothing.'),
  lastAt: z.string().optional().describe('When the last of those ended.'),
  corrections: z
    .object({
      count: z.int(),
      lastAt: z.string(),
      recent: z.array(correctionSchema).describe('The last few objects, newest first.'),
    })
    .optional()
    .describe('Drift that was undone while this was the newest entry.'),
});

/** What a chart sees of the target cluster in `.Capabilities`. */
const helmCapabilitiesSchema = z.object({
  version: z.literal(1),
  kubeVersion: z.string(),
  /** Sorted. Each is `GROUP/VERSION` or `GROUP/VERSION/KIND`. */
  apiVersions: z.array(z.string()),
});

/** The state that a bundle from a config file keeps between its runs. */
export const runsSchema = z.object({
  /** The store shortens `history` to this length on every write. */
  limit: z.int().min(1),
  /** `asked` counts the runs that were requested by command, and `answered` counts those that have been run. */
  asked: z.int(),
  answered: z.int(),
  /** The last revision that could be read, with the spec and the value of `asked` at that time. */
  accepted: z
    .object({
      revision: z.string(),
      spec: z.string(),
      asked: z.int(),
      /** What the chart was rendered with. Absent for a chart that was rendered with Helm's built-in values. */
      capabilities: helmCapabilitiesSchema.optional(),
      /** The chart was rendered for a cluster that has since been replaced, so it needs new capabilities. */
      isForOtherCluster: z.literal(true).optional(),
      /**
       * A run of this revision has started to write and has not ended, so a restart must not apply the previous one.
       */
      isUnfinished: z.literal(true).optional(),
    })
    .optional(),
  /** Under `onDrift: report`, this has a digest of each manifest whose object has existed at some time. */
  made: z.record(z.string(), z.string()).optional(),
  /** Why drift is not being repaired, although the last run succeeded. */
  repairError: z.string().optional(),
  /** The newest run comes first. */
  history: z.array(runSchema),
});

export type HelmCapabilities = z.output<typeof helmCapabilitiesSchema>;
export type Runs = z.output<typeof runsSchema>;
export type RunEntry = z.output<typeof runSchema>;
export type Correction = Omit<z.output<typeof correctionSchema>, 'count'>;
export type RunChange = z.output<typeof changeSchema>;
