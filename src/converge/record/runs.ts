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

const skippedHooksSchema = z.object({
  count: z.int(),
  hooks: z
    .array(z.object({ kind: z.string(), name: z.string(), types: z.array(z.string()) }))
    .describe('The first 20, each with the hook types that were not run.'),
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
  skippedHooks: skippedHooksSchema.optional().describe('The Helm hooks that it did not run.'),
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
  /** `.Release.IsUpgrade`. It is stored here because it too must be the same in every render of one revision. */
  isUpgrade: z.literal(true).optional(),
});

/** One try at running one Helm hook. */
const hookAttemptSchema = z.object({
  /** The hook's object has this ID in an annotation, to distinguish it from the object of another attempt. */
  id: z.string(),
  key: z.string(),
  /** The hook's kind and template. */
  origin: z.string(),
  /** Under `starting`, the object may or may not have been created. */
  state: z.enum(['starting', 'running', 'timedOut', 'succeeded', 'failed']),
  cause: z.string().optional(),
  /** The value of `asked` at the time. Only a later request runs a failed hook again. */
  asked: z.int(),
});

const hookReleaseSchema = z.object({
  /** A keyed digest of the revision and the chart's settings. */
  id: z.string(),
  action: z.enum(['install', 'upgrade']),
  /** Which hooks are due: those before the manifests, those after them, or none. */
  stage: z.enum(['pre', 'post', 'done']),
  /** The latest attempt of each hook of this stage. */
  attempts: z.array(hookAttemptSchema),
  /** The keys of the hooks of the earlier stages. */
  finished: z.array(z.string()),
});

const hookProgressSchema = z.object({
  version: z.literal(1),
  /** Whether a new release is an upgrade. */
  isInstalled: z.boolean(),
  /** In a clone, the UID of the original's `kube-system`. Release IDs keep using it, so that no hook runs again. */
  originalIdentity: z.string().optional(),
  /** The newest release whose hooks were started. */
  release: hookReleaseSchema.optional(),
  /** The objects to delete once the chart no longer has their hooks. A temporary one is deleted even without `prune`. */
  objects: z.record(z.string(), z.object({ kind: z.string(), isTemporary: z.boolean() })),
});

/** The state that a bundle from a config file keeps between its runs. */
export const runsSchema = z.object({
  /** The store shortens `history` to this length on every write. */
  limit: z.int().min(1),
  /** `asked` counts the runs that were requested by command, and `answered` counts those that have been run. */
  asked: z.int(),
  answered: z.int(),
  /** The last revision that was read and passed its pre hooks, with the spec and the value of `asked` at that time. */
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
  /** Absent until the bundle has run with `helm.hooks`. */
  hooks: hookProgressSchema.optional(),
  /** The newest run comes first. */
  history: z.array(runSchema),
});

export type HelmCapabilities = z.output<typeof helmCapabilitiesSchema>;
export type HookAttempt = z.output<typeof hookAttemptSchema>;
export type HookRelease = z.output<typeof hookReleaseSchema>;
export type HookProgress = z.output<typeof hookProgressSchema>;
export type SkippedHooks = z.output<typeof skippedHooksSchema>;
export type Runs = z.output<typeof runsSchema>;
export type RunEntry = z.output<typeof runSchema>;
export type Correction = Omit<z.output<typeof correctionSchema>, 'count'>;
export type RunChange = z.output<typeof changeSchema>;
