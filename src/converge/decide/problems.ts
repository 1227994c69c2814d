import type { DiffEntry } from '../../compare/diff.js';
import { valueAt } from '../../compare/path-steps.js';
import { formatPath, parsePath, valuesAt } from '../../json/path.js';
import { stableJson } from '../../json/text.js';
import { equal } from '../../json/value.js';
import type { Refusal } from '../../kinds/inquiry.js';
import { MAX_NESTING } from '../../kube/nesting.js';
import type { KubeObject } from '../../kube/object.js';
import { Comparison, isAsLastWritten, type WantedObject } from './comparison.js';
import type { DecisionInput } from './decision.js';
import { lacksMessage } from '../record/packing.js';
import { objectKeyOf, type Problem, type RecordState } from '../record/record.js';
import type { RecordStore } from '../record/store.js';

const MAX_FIELDS = 50;
const MAX_NAMED_FIELDS = 8;
/** Limits the list of fields, so that long keys cannot push the suggested rule out of a message. */
const MAX_FIELD_LIST_LENGTH = 300;
const MAX_MESSAGE_LENGTH = 1000;

/** The states in which an object is not as its owner asked, and vcsync is not allowed to correct that. */
export const BLOCKING_STATES: ReadonlySet<Problem['state']> = new Set([
  'blocked',
  'conflict',
  'refused',
  'stuck',
  'held',
]);

/** Counts the objects for which a record has a problem in one of those states. */
export function countBlockedObjects({ verdicts }: RecordState): number {
  const blocked = Object.entries(verdicts).filter(([, problems]) =>
    problems.some(({ state }) => BLOCKING_STATES.has(state)),
  );
  return new Set(blocked.map(([key]) => objectKeyOf(key))).size;
}

export function problem(state: Problem['state'], basis: string, fields: readonly string[], message: string): Problem {
  const short = message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : message;
  return { state, basis, fields: fields.slice(0, MAX_FIELDS), message: short };
}

/** The message is not compared, because it can vary for one problem, as the figures of a quota do. */
export function sameProblem(a: Problem, b: Problem): boolean {
  return a.state === b.state && a.basis === b.basis;
}

export function fieldsOf(differences: readonly DiffEntry[]): string[] {
  return [...new Set(differences.flatMap(({ fields }) => fields.map(({ path }) => formatPath(path))))].sort();
}

/** Returns the fields that the server names in a refusal, in the server's own notation. */
export function refusedFieldsOf({ causes }: Refusal): string[] {
  return causes.flatMap(({ field }) => field ?? []);
}

export function listFields(fields: readonly string[]): string {
  const named = fields.slice(0, MAX_NAMED_FIELDS);
  while (named.length > 1 && named.join(', ').length > MAX_FIELD_LIST_LENGTH) named.pop();
  const more = fields.length - named.length;
  return named.join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Returns a text such as `data.a changed by kubectl-edit`. The server does not record who removed a field. */
export function describeDrift(drift: readonly DiffEntry[]): string {
  const writers = [...new Set(drift.map(({ writer }) => writer ?? 'an unnamed writer'))].sort();
  return `${listFields(fieldsOf(drift))} changed by ${writers.join(' and ')}`;
}

export function driftProblem(live: KubeObject, wanted: WantedObject, drift: readonly DiffEntry[]): Problem {
  const fields = fieldsOf(drift);
  return problem(
    'drifted',
    wanted.digest(stableJson([live.metadata.uid ?? '', fields])),
    fields,
    `${describeDrift(drift)}; left as it is`,
  );
}

export function tooDeepProblem({ metadata }: KubeObject, field: string, subject: string): Problem {
  const message = `${field}: ${subject} is nested more than ${MAX_NESTING} levels deep, which is the limit; make it flatter`;
  return problem('refused', `nesting ${metadata.uid ?? ''}`, [field], message);
}

/** The problem lasts as long as the live and the wanted values of those fields stay the same. */
export function notConvergingProblem(live: KubeObject, wanted: WantedObject, fields: readonly string[]): Problem {
  const values = fields
    .slice(0, MAX_FIELDS)
    .flatMap((field) => [live, wanted.object].map((side) => valuesAt(side, parsePath(field))));
  const message = `not converging: the server accepted ${listFields(fields)} but stored something else; it is not sent again; check the admission webhooks of that cluster`;
  return problem('notConverging', wanted.digest(stableJson([live.metadata.uid ?? '', values])), fields, message);
}

/**
 * Reports fields that we removed and the server kept. Their digests are no longer stored, so no later diff shows them.
 */
function fieldsKeptByServer(wanted: WantedObject, sent: readonly DiffEntry[], written: KubeObject): Problem[] {
  const dropped = fieldsOf(sent.filter(({ edit }) => edit.op === 'remove'));
  const fields = (wanted.facts.unremovableFields?.(written) ?? [])
    .map(formatPath)
    .filter((field) => dropped.includes(field));
  if (fields.length === 0) return [];
  const message = `not converging: the server keeps ${listFields(fields)}, which is no longer wanted; to remove it, delete the object so that it is created again`;
  return [{ ...notConvergingProblem(written, wanted, fields), message }];
}

/**
 * Reports fields that the server accepted but did not store, which would otherwise be sent again for ever. `sent` is
 * undefined after a create, which sends every field.
 */
export function notConvergingAfterWrite(
  { wanted, live, policy }: DecisionInput,
  sent: readonly DiffEntry[] | undefined,
  written: KubeObject,
): Problem[] {
  if (!wanted || (!sent && isAsLastWritten(wanted, written))) return [];
  const sentFields = new Set(fieldsOf(sent ?? []));
  const remaining = fieldsOf(
    new Comparison(wanted, written, policy.compare, true).differences.filter(({ cause }) => cause === 'drift'),
  ).filter((field) => !sent || sentFields.has(field));
  const unchanged = (sent ?? []).filter(
    ({ cause, steps }) => cause === 'drift' && equal(valueAt(written, steps), valueAt(live, steps)),
  );
  const fields = [...new Set([...remaining, ...fieldsOf(unchanged)])].sort();
  return [
    ...(fields.length > 0 ? [notConvergingProblem(written, wanted, fields)] : []),
    ...fieldsKeptByServer(wanted, sent ?? [], written),
  ];
}

/** Returns the recorded problems that need no new attempt. A plan does try again if the record has lost the message. */
export function reusableProblems(record: RecordStore, key: string, mode: 'plan' | 'execute'): readonly Problem[] {
  const recorded = record.state.verdicts[key] ?? [];
  return mode === 'plan' ? recorded.filter((one) => !lacksMessage(one) || one.state === 'notConverging') : recorded;
}
