import type { Difference } from '../../compare/diff.js';
import { parsePath } from '../../json/path.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';
import type { Decision, DecisionInput } from './decision.js';
import { followRule, standingObstacle } from '../replace/follow-rule.js';
import { bestUpdate, dryPatch, knownImmutable, narrowDown, touching } from './immutability.js';
import { declaredImmutable } from '../replace/rules.js';
import { Update } from './update.js';
import { refusalOfReplacement } from './validation.js';

/** A verdict that still stands is given again, with no dry run. */
function* recalled(update: Update): Inquiry<Decision | undefined> {
  const { knownProblems: problems, refusal } = update.input;
  for (const earlier of problems) {
    if (earlier.state === 'blocked' || earlier.state === 'refused') {
      if (earlier.basis === update.basis()) return update.stop(earlier);
      const obstacle = earlier.state === 'blocked' && (yield* standingObstacle(update, earlier.fields.map(parsePath)));
      if (obstacle && earlier.basis === update.basis(update.changes, obstacle)) return update.stop(earlier);
    }
    if (earlier.state === 'ignored' && !refusal) {
      // A verdict lists only so many fields, so all the changes are tried as well.
      const withheld = [update.changes, touching(update.changes, earlier.fields.map(parsePath))].find(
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
function* refusedChanges({ comparison, changes }: Update, refusal: Refusal): Inquiry<readonly Difference[]> {
  const content = changes.filter(({ steps }) => steps[0] !== 'metadata');
  if (content.length === 0 || (yield* dryPatch(comparison, []))) return [];
  const found = yield* narrowDown(comparison, content, refusal);
  // Some changes are refused only together.
  return found.length > 0 || (yield* dryPatch(comparison, content))?.code !== 422 ? found : content;
}

/** The wanted object is validated before any field is called immutable. `predicted` are those known to be so. */
function* diagnose(update: Update, predicted: readonly Difference[], refusal?: Refusal): Inquiry<Decision> {
  const { comparison, changes, input } = update;
  if (refusal && input.policy.isIrreplaceable) return update.refused(refusal);
  const invalid = yield* refusalOfReplacement(comparison, comparison.wanted.toCreate(), changes);
  // A denial of the create, as by a full quota, stops a replace. It does not stop `block` or `ignore`.
  if (invalid && (invalid.code !== 403 || predicted.length === 0)) return update.refused(invalid);
  if (refusal && predicted.length === 0) {
    const found = yield* refusedChanges(update, refusal);
    return found.length > 0 ? yield* followRule(update, found) : update.refused(refusal);
  }
  const others = yield* narrowDown(comparison, update.without(predicted), refusal);
  return yield* followRule(update, [...predicted, ...others], invalid);
}

/** Patches where the server allows it. Otherwise finds out whether an immutable field or a mistake is the cause. */
export function* decideUpdate(
  input: DecisionInput,
  comparison: Comparison,
  changes: readonly Difference[],
): Inquiry<Decision> {
  const { facts, policy } = input;
  const update = new Update(input, comparison, changes);
  const standing = yield* recalled(update);
  if (standing) return standing;

  const known = knownImmutable(comparison, changes);
  const besidesKnown = (more: readonly Difference[]): Difference[] => [...new Set([...more, ...known])];
  const declared = touching(changes, declaredImmutable(policy.rules, facts));
  if (declared.length > 0) return yield* diagnose(update, besidesKnown(declared));

  // The table only predicts. Nothing is replaced unless the server itself refuses the best update that there is.
  const refusal = input.refusal ?? (known.length > 0 ? yield* dryPatch(comparison, changes) : undefined);
  if (!refusal) return update.patch();
  if (refusal.code === 422) {
    const better = yield* bestUpdate(comparison, changes, refusal);
    return better ? update.patch(better) : yield* diagnose(update, known, refusal);
  }
  const frozen =
    refusal.code === 403 && facts.frozenByAdmission
      ? touching(changes, yield* facts.frozenByAdmission(comparison.live))
      : [];
  return frozen.length > 0 ? yield* diagnose(update, besidesKnown(frozen), refusal) : update.refused(refusal);
}
