import type { DiffEntry } from '../../compare/diff.js';
import type { Inquiry } from '../../kinds/inquiry.js';
import { tooDeepField } from '../../kube/nesting.js';
import type { KubeObject } from '../../kube/object.js';
import type { ConvergePolicy } from '../target.js';
import { Comparison, isAsLastWritten, type WantedObject } from './comparison.js';
import { refusalOfReplacement } from './validation.js';
import { decideUpdate } from './decide-update.js';
import type { ConvergeDecision, DecisionInput } from './decision.js';
import { decideHandBack } from '../hand-back/decide-hand-back.js';
import { successorToCreate } from '../hand-back/successor.js';
import { nameHash } from '../names.js';
import type { Problem } from '../record/record.js';
import { finishReplace, nextDeleteStep, remainingOldObjects, waitForTermination } from '../replace/replace-steps.js';
import { replacement } from '../replace/replacement.js';
import { rulesText } from '../replace/rules.js';
import {
  driftProblem,
  notConvergingProblem,
  sameProblem,
  tooDeepProblem,
  problem,
  fieldsOf,
  refusedFieldsOf,
} from './problems.js';

/** Chooses the smallest change that makes the live object as wanted. It yields a probe where it would need I/O. */
export function* decide(input: DecisionInput): Inquiry<ConvergeDecision> {
  const { wanted, live, intent, policy } = input;
  const refused = input.knownProblems.find(
    (earlier) => earlier.state === 'refused' && sameProblem(earlier, finalRefusal(input, '')),
  );
  if (refused) return { action: 'blocked', differences: [], problems: [refused] };
  if (policy.handBack && live) return yield* decideHandBack(input, live);
  if (policy.handBack && !intent) return { action: 'none', problems: [] };
  // The record holds the only copy of the deleted object, so this replace can no longer be given up.
  if (policy.handBack && !wanted)
    return { action: 'blocked', differences: [], problems: [problem('stuck', '', [], 'the old object is gone')] };
  if (!wanted) return yield* decideRemoval(input);
  if (!live) return yield* decideCreate(input, wanted);
  const decision = yield* decideExisting(input, wanted, live);
  if (decision.action !== 'none' || !intent || policy.isCreateOnly) return decision;
  if (policy.brakeReason !== undefined) return heldByBrake(policy.brakeReason, 'delete');
  return yield* finishReplace(input, live, intent, decision.problems);
}

/** The problem for a refused write that has no alternative. It lasts until the object, its source or a rule changes. */
export function finalRefusal({ wanted, live, policy, facts, intent }: DecisionInput, message: string): Problem {
  const { uid, generation, resourceVersion } = live?.metadata ?? {};
  const rules = rulesText(policy.rules, facts, policy.subject);
  const basis = nameHash(JSON.stringify([wanted?.fingerprint, uid, generation ?? resourceVersion, rules]));
  return problem('refused', basis, intent?.fields ?? [], message);
}

function heldByBrake(
  reason: string,
  what: 'delete' | 'overwrite',
  differences: readonly DiffEntry[] = [],
): ConvergeDecision {
  return { action: 'blocked', differences, problems: [problem('held', what, fieldsOf(differences), reason)] };
}

function conflict({ policy }: DecisionInput, live: KubeObject, message: string): ConvergeDecision {
  const basis = [live.metadata.uid, policy.subject.uid].join(' ').trim();
  return {
    action: 'blocked',
    differences: [],
    problems: [problem('conflict', basis, [], `the name ${live.metadata.name} is taken by ${message}`)],
  };
}

/** Names the flag or key that takes over an unmarked object. It depends on where the wanted object comes from. */
function adoptSetting({ subject: { tenant, bundle }, compare }: ConvergePolicy): string {
  if (tenant === undefined) return bundle === undefined ? 'adopt: always' : '--adopt';
  if (bundle !== undefined) return `adopt: always on the bundle ${bundle} in the config`;
  return `adopt: always on its resource under ${compare.style === 'copy' ? 'toHost' : 'fromHost'} in the config`;
}

function* decideCreate(input: DecisionInput, wanted: WantedObject): Inquiry<ConvergeDecision> {
  const { refusal, intent } = input;
  if (intent?.strategy === 'create-first' && intent.wanted !== wanted.fingerprint) {
    const old = (yield* remainingOldObjects(input)).findLast(({ metadata }) => !metadata.deletionTimestamp);
    if (old) return { action: 'keepOldObject', successorName: old.metadata.name, problems: [] };
  }
  if (!refusal) {
    const object = intent?.handBack
      ? yield* successorToCreate(input, intent.handBack, wanted)
      : replacement(wanted, intent);
    return { action: 'create', object, problems: [] };
  }
  // Admission still counts the deleted object, in a quota or as the default class, until its own caches catch up.
  if (intent && refusal.code === 403)
    return { action: 'wait', wait: { reason: refusal.message, stage: 'admission' }, problems: [] };
  return {
    action: 'blocked',
    differences: [],
    problems: [problem('refused', wanted.fingerprint, refusedFieldsOf(refusal), refusal.message)],
  };
}

function* decideRemoval(input: DecisionInput): Inquiry<ConvergeDecision> {
  const { live, policy, refusal } = input;
  const old = (yield* remainingOldObjects(input)).find(({ metadata }) => !metadata.deletionTimestamp);
  if (old) {
    return policy.brakeReason === undefined
      ? { action: 'continueReplace', step: yield* nextDeleteStep(input, old, 'Background'), problems: [] }
      : heldByBrake(policy.brakeReason, 'delete');
  }
  const owner = live && input.ownerOf(live).is;
  if (!live || (owner !== 'ours' && owner !== 'stale')) return { action: 'none', problems: [] };
  if (live.metadata.deletionTimestamp)
    return input.recreate
      ? { action: 'wait', wait: waitForTermination(live), problems: [] }
      : { action: 'none', problems: [] };
  if (policy.brakeReason !== undefined) return heldByBrake(policy.brakeReason, 'delete');
  const basis = `delete ${live.metadata.uid ?? ''}`;
  const refused = refusal
    ? problem('refused', basis, [], refusal.message)
    : (input.knownProblems.find((earlier) => earlier.basis === basis) ?? (yield* refusalOfSuccessor(input, live)));
  return refused
    ? { action: 'blocked', differences: [], problems: [refused] }
    : { action: 'delete', live, problems: [] };
}

/**
 * Checks by dry run that the server accepts the object that will take the live one's name. A recorded refusal is
 * reused.
 */
function* refusalOfSuccessor(input: DecisionInput, live: KubeObject): Inquiry<Problem | undefined> {
  const successor = input.recreate?.successor;
  if (!successor) return undefined;
  const basis = `successor ${successor.fingerprint}`;
  const known = input.knownProblems.find((earlier) => earlier.basis === basis);
  if (known) return known;
  const comparison = new Comparison(successor, live, input.policy.compare, true);
  const refusal = yield* refusalOfReplacement(comparison, successor.toCreate(), comparison.differences);
  return refusal && problem('refused', basis, refusedFieldsOf(refusal), refusal.message);
}

/** Whether an unmarked object differs from the wanted one by more than missing labels and annotations. */
function differsFromWanted(
  { policy, objectForAdoption }: DecisionInput,
  wanted: WantedObject,
  live: KubeObject,
): boolean {
  const sections = Object.keys(live).filter((key) => key !== 'metadata' && key !== 'spec');
  const compare =
    policy.compare.style === 'copy'
      ? { ...policy.compare, fullyOwned: [...policy.compare.fullyOwned, ...sections.map((key) => [key])] }
      : policy.compare;
  return new Comparison(
    objectForAdoption ? wanted.forManifest(objectForAdoption) : wanted,
    live,
    compare,
    false,
  ).differences.some(
    ({ steps, fields }) => steps[0] !== 'metadata' || fields.some(({ before }) => before !== undefined),
  );
}

function* decideExisting(input: DecisionInput, wanted: WantedObject, live: KubeObject): Inquiry<ConvergeDecision> {
  const { policy } = input;
  const owner = input.ownerOf(live);
  if (owner.is === 'foreign') return conflict(input, live, `an object of ${owner.owner}`);
  if (owner.is === 'unmarked') {
    const remedy = `remove it, or adopt it with ${adoptSetting(policy)}`;
    if (policy.adopt === 'never') return conflict(input, live, `an object that is not ours; ${remedy}`);
    if (policy.adopt === 'ifEqual' && differsFromWanted(input, wanted, live))
      return conflict(input, live, `an object that is not ours, and differs; ${remedy}`);
  }
  if (live.metadata.deletionTimestamp) return { action: 'wait', wait: waitForTermination(live), problems: [] };

  const tooDeep = tooDeepField(live);
  if (tooDeep)
    return { action: 'blocked', differences: [], problems: [tooDeepProblem(live, tooDeep, 'the live object')] };
  if (owner.is === 'ours' && input.knownProblems.length === 0 && isAsLastWritten(wanted, live))
    return { action: 'none', problems: [] };
  const comparison = new Comparison(wanted, live, policy.compare, owner.is !== 'unmarked');
  const knownNotConverging = input.knownProblems.filter(
    (earlier) =>
      earlier.state === 'notConverging' && sameProblem(earlier, notConvergingProblem(live, wanted, earlier.fields)),
  );
  const actionable = comparison.differences.filter(
    (difference) =>
      difference.cause === 'source' ||
      !knownNotConverging.some(({ fields }) => fieldsOf([difference]).every((field) => fields.includes(field))),
  );
  const reported =
    owner.is === 'unmarked' || policy.onDrift === 'revert' ? [] : actionable.filter(({ cause }) => cause === 'drift');
  const changes = reported.length > 0 ? actionable.filter(({ cause }) => cause === 'source') : actionable;
  const problems =
    reported.length > 0 ? [...knownNotConverging, driftProblem(live, wanted, reported)] : knownNotConverging;
  if (changes.length === 0 && !comparison.patch([])) return { action: 'none', problems };
  if (policy.isCreateOnly) return { action: 'none', problems: [] };
  if (policy.brakeReason !== undefined) return heldByBrake(policy.brakeReason, 'overwrite', changes);
  const decision = yield* decideUpdate(input, comparison, changes);
  return { ...decision, problems: [...decision.problems, ...problems] };
}
