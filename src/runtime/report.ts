import * as z from 'zod';
import type { ObjectOutcome, Observer } from '../converge/observer.js';
import type { Outcome } from '../converge/outcome.js';
import type { Problem } from '../converge/record/record.js';
import { BLOCKING_STATES } from '../converge/decide/problems.js';
import { fromServerFieldPath } from '../json/path.js';
import { healthOf, type ObjectHealth } from '../kinds/health.js';
import { keyOf } from '../kube/object.js';
import { EXIT } from './exit-status.js';

const nameSchema = z.object({ namespace: z.string().optional(), name: z.string() });

const objectShape = {
  tenant: z.string().optional(),
  bundle: z.string().optional(),
  direction: z.enum(['toHost', 'fromHost', 'bundle']),
  apiVersion: z.string(),
  kind: z.string(),
  source: nameSchema
    .extend({ file: z.string().optional(), line: z.int().optional() })
    .describe('The object as its owner knows it.'),
  target: nameSchema.describe('The object that vcsync writes.'),
  fields: z.array(z.string()).describe('Field paths. For a replace or a block, the immutable fields that differ.'),
  reason: z.string(),
};

export const reportSchema = z
  .object({
    unchanged: z.int().describe('How many objects needed nothing.'),
    changes: z.array(
      z.object({
        action: z
          .enum(['create', 'patch', 'adopt', 'replace', 'delete', 'blocked', 'refused', 'failed'])
          .describe(
            '`blocked` needs a rule, a free name or `resume`. `refused` is invalid or denied. `failed` passed a deadline.',
          ),
        strategy: z.enum(['recreate', 'orphan', 'create-first']).optional(),
        ...objectShape,
        consequences: z.array(z.string()).optional(),
      }),
    ),
    notes: z
      .array(z.object({ state: z.string(), ...objectShape }))
      .describe(
        'What is reported and left as it is. `stuck` is a lasting wait or a request that keeps failing, and `notMirrored` is an object of a kind that is off.',
      ),
    warnings: z.array(z.string()),
    errors: z.array(z.string()).describe('Failures that left work undone.'),
  })
  .describe('The JSON output of vcsync plan, sync and apply.');

export type ReportJson = z.output<typeof reportSchema>;
export type ReportedAction = ReportJson['changes'][number]['action'];

type Note = Omit<Problem, 'state'> & { readonly state: Problem['state'] | 'notMirrored' };

export type WithOutcome = Pick<ObjectOutcome, 'outcome'>;

export type OutcomeListener = (entry: ObjectOutcome, count: number) => void;

export function blockingProblemOf({ outcome }: WithOutcome): Problem | undefined {
  const blocking = outcome.problems.find(({ state }) => BLOCKING_STATES.has(state));
  return blocking && { ...blocking, fields: [...new Set(blocking.fields.map(fromServerFieldPath))] };
}

/** Returns the problems that are reported but do not block the object. A lasting wait or failure comes first. */
export function notesOf({ outcome: { problems, stalled, notMirrored } }: WithOutcome): Note[] {
  if (notMirrored) return [{ ...notMirrored, state: 'notMirrored' }];
  return [...(stalled ? [stalled] : []), ...problems.filter(({ state }) => !BLOCKING_STATES.has(state))];
}

/** Returns undefined if there is nothing to do. A waiting object counts as a create, or as a delete if it is not wanted. */
export function actionOf(entry: WithOutcome): ReportedAction | undefined {
  const blocking = blockingProblemOf(entry)?.state;
  if (blocking) return blocking === 'refused' ? 'refused' : blocking === 'stuck' ? 'failed' : 'blocked';
  const { change, waiting, waitsToDelete } = entry.outcome;
  if (change || waiting === undefined) return change?.action;
  return waitsToDelete ? 'delete' : 'create';
}

/** Whether an object is known to need nothing. One whose requests keep failing has no action, but does not count. */
export function isUnchanged(entry: ObjectOutcome): boolean {
  return actionOf(entry) === undefined && !entry.outcome.stalled && !entry.outcome.notMirrored;
}

export function reasonOf(entry: WithOutcome): string {
  return blockingProblemOf(entry)?.message ?? entry.outcome.change?.reason ?? entry.outcome.waiting ?? '';
}

/** Returns the health of the live object, unless that object is not ours or is no longer wanted. */
export function healthIn({ live, change, problems }: Outcome): ObjectHealth | undefined {
  const isWanted =
    change?.action !== 'delete' && !problems.some(({ state }) => state === 'conflict' || state === 'kept');
  return live && isWanted ? healthOf(live) : undefined;
}

/** Collects the outcomes of one pass of `plan`, `sync` or `apply`. */
export class Report {
  readonly errors = new Set<string>();
  readonly warnings = new Set<string>();
  private readonly byObject = new Map<string, ObjectOutcome>();

  /** `onEntry` is called for each outcome, with the number of objects so far. */
  constructor(private readonly onEntry?: OutcomeListener) {}

  /** `prefix` is put before each error and warning, to name the tenant. */
  observer(prefix = ''): Observer {
    return {
      converged: (entry) => {
        this.add(entry);
        this.onEntry?.(entry, this.byObject.size);
      },
      failed: (message, about) => this.errors.add(`${prefix}${about === undefined ? '' : `${about}: `}${message}`),
      warned: (message) => this.warnings.add(prefix + message),
    };
  }

  /** A bundle's entries keep the order in which they were applied. */
  get entries(): ObjectOutcome[] {
    const rank = ([key, { direction }]: [string, ObjectOutcome]): string => (direction === 'bundle' ? '' : key);
    return [...this.byObject].sort((a, b) => rank(a).localeCompare(rank(b), 'en')).map(([, entry]) => entry);
  }

  /** With `reportsPending`, as for `--exit-code`, changes that are still to be made have their own status. */
  exitStatus(reportsPending = false): number {
    const actions = new Set(this.entries.map(actionOf));
    if (this.errors.size > 0 || actions.has('refused') || actions.has('failed')) return EXIT.failed;
    if (actions.has('blocked')) return EXIT.blocked;
    actions.delete(undefined);
    return reportsPending && actions.size > 0 ? EXIT.pending : EXIT.done;
  }

  toJson(): ReportJson {
    const { entries } = this;
    const changes = entries.flatMap((entry) => {
      const { outcome, ...object } = entry;
      const { strategy, consequences = [], fields = [] } = outcome.change ?? {};
      const action = actionOf(entry);
      const details = { fields: [...(blockingProblemOf(entry)?.fields ?? fields)], reason: reasonOf(entry) };
      return action
        ? [
            {
              action,
              strategy,
              ...object,
              ...details,
              consequences: consequences.length > 0 ? [...consequences] : undefined,
            },
          ]
        : [];
    });
    const notes = entries.flatMap((entry) => {
      const { outcome, ...object } = entry;
      return notesOf(entry).map(({ state, fields, message }) => ({ state, ...object, fields, reason: message }));
    });
    return {
      unchanged: entries.filter(isUnchanged).length,
      changes,
      notes,
      warnings: [...this.warnings],
      errors: [...this.errors],
    };
  }

  /** An object can be converged several times in a pass. Keep its first change and its latest problems. */
  private add(entry: ObjectOutcome): void {
    const key = JSON.stringify([
      entry.tenant,
      entry.bundle,
      entry.direction,
      entry.kind,
      entry.apiVersion,
      keyOf(entry.source),
    ]);
    const earlier = this.byObject.get(key)?.outcome;
    const { outcome } = entry;
    const first = earlier?.change ? { change: earlier.change, differences: earlier.differences } : {};
    this.byObject.set(key, { ...entry, outcome: { ...outcome, ...first, live: undefined, health: healthIn(outcome) } });
  }
}
