import * as z from 'zod';
import type { ObjectOutcome } from '../converge/observer.js';
import { runSchema } from '../converge/record/runs.js';
import { releaseSummarySchema } from '../release/summary.js';
import { EXIT } from '../runtime/exit-status.js';
import { actionOf, notesOf, reasonOf, blockingProblemOf, type Report, type WithOutcome } from '../runtime/report.js';
import { recordedProblemSchema } from './recorded.js';

const STATES = ['inSync', 'pending', 'blocked', 'refused'] as const;

const kindSchema = z.object({
  kind: z.string(),
  apiVersion: z.string(),
  direction: z.enum(['toHost', 'fromHost', 'bundle']),
  bundle: z.string().optional(),
  inSync: z.int(),
  pending: z.int(),
  blocked: z.int(),
  refused: z.int(),
  objects: z
    .array(
      z.object({
        namespace: z.string().optional(),
        name: z.string(),
        state: z.enum(STATES),
        fields: z.array(z.string()),
        reason: z.string(),
      }),
    )
    .describe('Each object that is not in sync, or of which something is to be said.'),
});

const objectShape = {
  kind: z.string(),
  apiVersion: z.string(),
  namespace: z.string().optional(),
  name: z.string(),
  reason: z.string(),
};

const healthSchema = z.object({
  ...objectShape,
  direction: kindSchema.shape.direction,
  bundle: z.string().optional(),
  state: z.enum(['notReady', 'unhealthy']),
});

const bundleSchema = z.object({
  name: z.string(),
  suspended: z.boolean(),
  lastRun: runSchema.optional().describe('The newest entry of its history. Absent until it has run.'),
  repairError: z.string().optional().describe('Why the running syncer does not repair drift, if it does not.'),
});

export const statusSchema = z
  .object({
    tenants: z.array(
      z.object({
        name: z.string(),
        brake: z.string().optional().describe('Why the brake is set, if it is.'),
        kinds: z.array(kindSchema),
        bundles: z.array(bundleSchema),
        health: z.array(healthSchema).describe('Each object that is not ready yet, or has a fault. It may be in sync.'),
        notMirrored: z
          .array(z.object(objectShape))
          .describe('Each Ingress, NetworkPolicy and PodDisruptionBudget whose kind is not mirrored.'),
        recorded: z
          .array(recordedProblemSchema)
          .optional()
          .describe('For a release: the recorded problems of the objects that were not compared.'),
      }),
    ),
    release: releaseSummarySchema.optional().describe('For a release: its entry in vcsync list.'),
    warnings: z.array(z.string()),
    errors: z.array(z.string()),
  })
  .describe('The JSON output of vcsync status.');

export type Status = z.output<typeof statusSchema>;
export type BundleStatus = z.output<typeof bundleSchema>;
export type TenantStatus = Status['tenants'][number];
type KindStatus = z.output<typeof kindSchema>;

export function stateOf(entry: WithOutcome): (typeof STATES)[number] {
  const action = actionOf(entry);
  if (action === 'refused') return 'refused';
  if (action === 'blocked' || action === 'failed' || entry.outcome.stalled) return 'blocked';
  return action === undefined ? 'inSync' : 'pending';
}

/** For a stuck object, this gives the cause of the wait or the failure, and not the reason for the change. */
function reasonsOf(entry: ObjectOutcome): string[] {
  const reason = entry.outcome.stalled && !blockingProblemOf(entry) ? '' : reasonOf(entry);
  return [reason, ...notesOf(entry).map(({ message }) => message)].filter(Boolean);
}

function kindsOf(entries: readonly ObjectOutcome[]): KindStatus[] {
  const kinds = new Map<string, KindStatus>();
  for (const entry of entries) {
    const {
      kind,
      apiVersion,
      direction,
      bundle,
      source: { namespace, name },
    } = entry;
    const key = JSON.stringify([direction, bundle, kind, apiVersion]);
    const status = kinds.get(key) ?? {
      kind,
      apiVersion,
      direction,
      bundle,
      inSync: 0,
      pending: 0,
      blocked: 0,
      refused: 0,
      objects: [],
    };
    kinds.set(key, status);
    const state = stateOf(entry);
    status[state]++;
    const reason = reasonsOf(entry).join('; ');
    const fields =
      blockingProblemOf(entry)?.fields ?? entry.outcome.change?.fields ?? notesOf(entry).flatMap((note) => note.fields);
    if (reason !== '') status.objects.push({ namespace, name, state, fields: [...fields], reason });
  }
  return [...kinds.values()];
}

function objectsOf(entries: readonly ObjectOutcome[]): Pick<TenantStatus, 'kinds' | 'health' | 'notMirrored'> {
  return {
    kinds: kindsOf(entries.filter(({ outcome }) => !outcome.notMirrored)),
    health: entries.flatMap(
      ({ kind, apiVersion, direction, bundle, source: { namespace, name }, outcome: { health } }) =>
        health && health.state !== 'healthy' ? { kind, apiVersion, namespace, name, direction, bundle, ...health } : [],
    ),
    notMirrored: entries.flatMap(({ kind, apiVersion, source: { namespace, name }, outcome: { notMirrored } }) =>
      notMirrored ? { kind, apiVersion, namespace, name, reason: notMirrored.message } : [],
    ),
  };
}

/** A plan, counted by tenant and kind. */
export function statusOf(
  report: Report,
  tenants: readonly Pick<TenantStatus, 'name' | 'brake' | 'bundles' | 'recorded'>[],
): Status {
  const { entries } = report;
  return {
    tenants: tenants.map((tenant) => ({
      ...tenant,
      ...objectsOf(entries.filter((entry) => entry.tenant === tenant.name)),
    })),
    warnings: [...report.warnings],
    errors: [...report.errors],
  };
}

/** Health and kinds that are not mirrored do not count, because vcsync has done all that the config asks of it. */
export function exitStatusOf({ tenants, errors }: Status): number {
  if (errors.length > 0) return EXIT.failed;
  if (tenants.some(({ kinds }) => kinds.some(({ blocked, refused }) => blocked + refused > 0))) return EXIT.blocked;
  const results = tenants.flatMap(({ bundles }) => bundles.map((one) => !one.suspended && one.lastRun?.result));
  if (results.includes('failed')) return EXIT.failed;
  return results.includes('blocked') ? EXIT.blocked : EXIT.done;
}
