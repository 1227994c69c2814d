import type { DiffEntry } from '../../compare/diff.js';
import { parsePath } from '../../json/path.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';
import type { ConvergeDecision, DecisionInput } from './decision.js';
import { followRule, currentReplaceBlocker } from '../replace/follow-rule.js';
import { bestUpdate, dryPatch, knownImmutable, findRefusedChanges, changesAt } from './immutability.js';
import { declaredImmutable } from '../replace/rules.js';
import { PendingUpdate } from './pending-update.js';
import { refusalOfReplacement } from './validation.js';

/** Repeats the decision behind a recorded problem whose basis has not changed. This needs no dry run. */
function* decisionFromRecord(update: PendingUpdate): Inquiry<ConvergeDecision | undefined> {
  const { knownProblems: problems, refusal } = update.input;
  for (const earlier of problems) {
    if (earlier.state === 'blocked' || earlier.state === 'refused') {
      if (earlier.basis === update.basis()) return update.blockWith(earlier);
      const blocker =
        earlier.state === 'blocked' && (yield* currentReplaceBlocker(update, earlier.fields.map(parsePath)));
      if (blocker && earlier.basis === update.basis(update.changes, blocker)) return update.blockWith(earlier);
    }
    if (earlier.state === 'ignored' && !refusal) {
      // A problem lists a limited number of fields, so the basis is also checked against all the changes.
      const withheld = [update.changes, changesAt(update.changes, earlier.fields.map(parsePath))].find(
        (changes) => earlier.basis === update.basis(changes),
      );
      if (withheld) return update.ignore(withheld);
    }
  }
  return undefined;
}

/**
 * Returns the changes that the server rejects although the wanted object is valid. The list is empty if the refusal has
 * another cause, such as a policy against any update or against our marks, or a check that a dry run skips.
 */
function* refusedChanges({ comparison, changes }: PendingUpdate, refusal: Refusal): Inquiry<readonly DiffEntry[]> {
  const content = changes.filter(({ steps }) => steps[0] !== 'metadata');
  if (content.length === 0 || (yield* dryPatch(comparison, []))) return [];
  const found = yield* findRefusedChanges(comparison, content, refusal);
  // Some changes are refused only when they are sent together.
  return found.length > 0 || (yield* dryPatch(comparison, content))?.code !== 422 ? found : content;
}

/**
 * Finds out why an update cannot be made. It validates the wanted object before it calls any field immutable.
 * `predicted` are the changes that are already known to be immutable.
 */
function* diagnose(
  update: PendingUpdate,
  predicted: readonly DiffEntry[],
  refusal?: Refusal,
): Inquiry<ConvergeDecision> {
  const { comparison, changes, input } = update;
  if (refusal && input.policy.isIrreplaceable) return update.refused(refusal);
  const invalid = yield* refusalOfReplacement(comparison, comparison.wanted.toCreate(), changes);
  // If the create is forbidden, as by a full quota, a replace cannot start. `block` and `ignore` still apply.
  if (invalid && (invalid.code !== 403 || predicted.length === 0)) return update.refused(invalid);
  if (refusal && predicted.length === 0) {
    const found = yield* refusedChanges(update, refusal);
    return found.length > 0 ? yield* followRule(update, found) : update.refused(refusal);
  }
  const others = yield* findRefusedChanges(comparison, update.without(predicted), refusal);
  return yield* followRule(update, [...predicted, ...others], invalid);
}

/** Patches the object if the server allows it. Otherwise it finds out whether a field is immutable or invalid. */
export function* decideUpdate(
  input: DecisionInput,
  comparison: Comparison,
  changes: readonly DiffEntry[],
): Inquiry<ConvergeDecision> {
  const { facts, policy } = input;
  const update = new PendingUpdate(input, comparison, changes);
  const recorded = yield* decisionFromRecord(update);
  if (recorded) return recorded;

  const known = knownImmutable(comparison, changes);
  const plusKnown = (more: readonly DiffEntry[]): DiffEntry[] => [...new Set([...more, ...known])];
  const declared = changesAt(changes, declaredImmutable(policy.rules, facts));
  if (declared.length > 0) return yield* diagnose(update, plusKnown(declared));

  // The built-in table is only a prediction. A replace needs the server itself to refuse the best update we can build.
  // An object that is handed back gets no patch, so only a dry run can show an immutable field that the table lacks.
  const needsDryRun = known.length > 0 || policy.handBack !== undefined;
  const refusal = input.refusal ?? (needsDryRun ? yield* dryPatch(comparison, changes) : undefined);
  if (!refusal) return update.patch();
  if (refusal.code === 422) {
    const better = yield* bestUpdate(comparison, changes, refusal);
    return better ? update.patch(better) : yield* diagnose(update, known, refusal);
  }
  const immutableChanges =
    refusal.code === 403 && facts.immutableByAdmission
      ? changesAt(changes, yield* facts.immutableByAdmission(comparison.live))
      : [];
  return immutableChanges.length > 0
    ? yield* diagnose(update, plusKnown(immutableChanges), refusal)
    : update.refused(refusal);
}
