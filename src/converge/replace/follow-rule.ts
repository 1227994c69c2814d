import type { Difference } from '../../compare/diff.js';
import type { ReplaceRuleConfig } from '../../config/schema.js';
import { formatPath, type FieldPath } from '../../json/path.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import { assessSwap, decideReplace } from './decide-replace.js';
import type { Decision } from '../decide/decision.js';
import { narrowDown, pathsOf, tryUpdate } from '../decide/immutability.js';
import { FOLLOW_THE_SOURCE, ruleFor, ruleToPaste } from './rules.js';
import type { Update } from '../decide/update.js';
import { listFields } from '../decide/problems.js';

function ruleOf({ input, comparison }: Update, paths: readonly FieldPath[]): ReplaceRuleConfig | undefined {
  const { facts, policy, ownerOf: claim } = input;
  const isOutlived = claim(comparison.live).is === 'outlived';
  return ruleFor(policy.rules, facts, policy.subject, paths) ?? (isOutlived ? FOLLOW_THE_SOURCE : undefined);
}

/** What other objects put in the way of the rule for these fields. Only reads are needed to see that it is gone. */
export function* standingObstacle(update: Update, paths: readonly FieldPath[]): Inquiry<string | undefined> {
  const rule = ruleOf(update, paths);
  if (!rule || rule.strategy === 'block' || rule.strategy === 'ignore') return undefined;
  const assessment = yield* assessSwap(update, rule);
  return 'refusal' in assessment ? assessment.refusal : undefined;
}

/** Patches the rest. What cannot change without a frozen field, as a template's labels without the selector, stays too. */
function* ignore(update: Update, frozen: readonly Difference[]): Inquiry<Decision> {
  const { comparison } = update;
  if (update.without(frozen).length === 0) return update.ignore(frozen);
  let withheld = frozen;
  let attempt = yield* tryUpdate(comparison, update.without(withheld));
  if ('refusal' in attempt && attempt.refusal.code === 422) {
    withheld = [...frozen, ...(yield* narrowDown(comparison, update.without(frozen)))];
    attempt = yield* tryUpdate(comparison, update.without(withheld));
  }
  return 'refusal' in attempt ? update.refused(attempt.refusal) : update.ignore(withheld, attempt.accepted);
}

/** Does what the first matching rule says about the `frozen` changes. `denial` is why a create would not be let in. */
export function* followRule(update: Update, frozen: readonly Difference[], denial?: Refusal): Inquiry<Decision> {
  const { facts, policy } = update.input;
  const paths = pathsOf(frozen);
  const fields = [...new Set(paths.map(formatPath))].sort();
  const rule = ruleOf(update, paths);
  const paste = ruleToPaste(facts, policy.subject);

  if (!rule) return update.block(fields, `no rule says what to do. To replace it, add to replaceRules: ${paste}`);
  const { strategy } = rule;
  if (strategy === 'block')
    return update.block(fields, `a rule blocks it. To replace it, put this first in replaceRules: ${paste}`);
  if (strategy === 'ignore') return yield* ignore(update, frozen);
  if (facts.holdsData && !(rule.allowDataLoss && rule.match.kind === facts.kind)) {
    const why = `replacing a ${facts.kind} destroys data. To allow that, put this first in replaceRules: ${paste}`;
    return update.block(fields, why);
  }
  if (denial) return update.refused(denial);
  const reason = `${listFields(fields)} cannot change in place${rule === FOLLOW_THE_SOURCE ? ', and the source was re-created' : ''}`;
  return yield* decideReplace(update, { ...rule, strategy }, { paths, fields, reason });
}
