import type { Difference } from '../../compare/diff.js';
import { parsePath } from '../../json/path.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';
import type { Decision, DecisionInput } from './decision.js';
import { followRule, currentReplaceBlocker } from '../replace/follow-rule.js';
import { bestUpdate, dryPatch, knownImmutable, findRefusedChanges, changesAt } from './immutability.js';
import { declaredImmutable } from '../replace/rules.js';
import { PendingUpdate } from './pending-update.js';
import { refusalOfReplacement } from './validation.js';

/** A verdict that still stands is given again, with no dry run. */
function* decisionFromRecord(update: PendingUpdate): Inquiry<Decision | undefined> {
  const { knownProblems: problems, refusal } = update.input;
  for (const earlier of problems) {
    if (earlier.state === 'blocked' || earlier.state === 'refused') {
      if (earlier.basis === update.basis()) return update.blockWith(earlier);
      const blocker =
        earlier.state === 'blocked' && (yield* currentReplaceBlocker(update, earlier.fields.map(parsePath)));
      if (blocker && earlier.basis === update.basis(update.changes, blocker)) return update.blockWith(earlier);
    }
    if (earlier.state === 'ignored' && !refusal) {
      // A verdict lists only so many fields, so all the changes are tried as well.
      const withheld = [update.changes, changesAt(update.changes, earlier.fields.map(parsePath))].find(
        (changes) => earlier.basis === update.basis(changes),
      );
      if (withheld) return update.ignore(withheld);
    }
  }
  return undefined;
}

/**
 * The changes that the server will not take although the wanted object is valid. There are none where the refusal has
 * another cause: a policy against any update or against our marks, or a check that a dry run leaves out.
 */
function* refusedChanges({ comparison, changes }: PendingUpdate, refusal: Refusal): Inquiry<readonly Difference[]> {
  const content = changes.filter(({ steps }) => steps[0] !== 'metadata');
  if (content.length === 0 || (yield* dryPatch(comparison, []))) return [];
  const found = yield* findRefusedChanges(comparison, content, refusal);
  // Some changes are refused only together.
  return found.length > 0 || (yield* dryPatch(comparison, content))?.code !== 422 ? found : content;
}

/** The wanted object is validated before any field is called immutable. `predicted` are those known to be so. */
function* diagnose(update: PendingUpdate, predicted: readonly Difference[], refusal?: Refusal): Inquiry<Decision> {
  const { comparison, changes, input } = update;
  if (refusal && input.policy.isIrreplaceable) return update.refused(refusal);
  const invalid = yield* refusalOfReplacement(comparison, comparison.wanted.toCreate(), changes);
  // A denial of the create, as by a full quota, stops a replace. It does not stop `block` or `ignore`.
  if (invalid && (invalid.code !== 403 || predicted.length === 0)) return update.refused(invalid);
  if (refusal && predicted.length === 0) {
    const found = yield* refusedChanges(update, refusal);
    return found.length > 0 ? yield* followRule(update, found) : update.refused(refusal);
  }
  const others = yield* findRefusedChanges(comparison, update.without(predicted), refusal);
  return yield* followRule(update, [...predicted, ...others], invalid);
}

/** Patches where the server allows it. Otherwise finds out whether an immutable field or a mistake is the cause. */
export function* decideUpdate(
  input: DecisionInput,
  comparison: Comparison,
  changes: readonly Difference[],
): Inquiry<Decision> {
  const { facts, policy } = input;
  const update = new PendingUpdate(input, comparison, changes);
  const recorded = yield* decisionFromRecord(update);
  if (recorded) return recorded;

  const known = knownImmutable(comparison, changes);
  const plusKnown = (more: readonly Difference[]): Difference[] => [...new Set([...more, ...known])];
  const declared = changesAt(changes, declaredImmutable(policy.rules, facts));
  if (declared.length > 0) return yield* diagnose(update, plusKnown(declared));

  // The table only predicts. Nothing is replaced unless the server itself refuses the best update that there is.
  const refusal = input.refusal ?? (known.length > 0 ? yield* dryPatch(comparison, changes) : undefined);
  if (!refusal) return update.patch();
  if (refusal.code === 422) {
    const better = yield* bestUpdate(comparison, changes, refusal);
    return better ? update.patch(better) : yield* diagnose(update, known, refusal);
  }
  const immutableChanges =
    refusal.code === 403 && facts.frozenByAdmission
      ? changesAt(changes, yield* facts.frozenByAdmission(comparison.live))
      : [];
  return immutableChanges.length > 0
    ? yield* diagnose(update, plusKnown(immutableChanges), refusal)
    : update.refused(refusal);
}
