import type { DiffEntry } from '../../compare/diff.js';
import type { ReplaceRuleConfig } from '../../config/schema.js';
import { formatPath, type FieldPath } from '../../json/path.js';
import type { Inquiry, Refusal } from '../../kinds/inquiry.js';
import { assessReplace, decideReplace } from './decide-replace.js';
import type { ConvergeDecision } from '../decide/decision.js';
import { findRefusedChanges, pathsOf, tryUpdate } from '../decide/immutability.js';
import { RECREATED_SOURCE_RULE, ruleFor, suggestedRule } from './rules.js';
import type { PendingUpdate } from '../decide/pending-update.js';
import { listFields } from '../decide/problems.js';

function ruleOf({ input, comparison }: PendingUpdate, paths: readonly FieldPath[]): ReplaceRuleConfig | undefined {
  const { facts, policy, ownerOf } = input;
  const isStale = ownerOf(comparison.live).is === 'stale';
  return ruleFor(policy.rules, facts, policy.subject, paths) ?? (isStale ? RECREATED_SOURCE_RULE : undefined);
}

/**
 * Returns the reason why other objects block the replace for these fields, if they do. It needs reads, but no dry run.
 */
export function* currentReplaceBlocker(
  update: PendingUpdate,
  paths: readonly FieldPath[],
): Inquiry<string | undefined> {
  const rule = ruleOf(update, paths);
  if (!rule || rule.strategy === 'block' || rule.strategy === 'ignore') return undefined;
  const assessment = yield* assessReplace(update, rule);
  return 'refusal' in assessment ? assessment.refusal : undefined;
}

/**
 * Patches everything except the immutable changes. A change that depends on one of those is left out too, as a
 * template's labels depend on the selector.
 */
function* ignore(update: PendingUpdate, immutableChanges: readonly DiffEntry[]): Inquiry<ConvergeDecision> {
  const { comparison } = update;
  if (update.without(immutableChanges).length === 0) return update.ignore(immutableChanges);
  let withheld = immutableChanges;
  let attempt = yield* tryUpdate(comparison, update.without(withheld));
  if ('refusal' in attempt && attempt.refusal.code === 422) {
    withheld = [...immutableChanges, ...(yield* findRefusedChanges(comparison, update.without(immutableChanges)))];
    attempt = yield* tryUpdate(comparison, update.without(withheld));
  }
  return 'refusal' in attempt ? update.refused(attempt.refusal) : update.ignore(withheld, attempt.accepted);
}

/** Applies the first rule that matches the immutable changes. `denial` is set if admission forbids the create. */
export function* followRule(
  update: PendingUpdate,
  immutableChanges: readonly DiffEntry[],
  denial?: Refusal,
): Inquiry<ConvergeDecision> {
  const { facts, policy } = update.input;
  const paths = pathsOf(immutableChanges);
  const fields = [...new Set(paths.map(formatPath))].sort();
  const rule = ruleOf(update, paths);
  const suggestion = suggestedRule(facts, policy.subject);

  if (!rule) return update.block(fields, `no rule says what to do. To replace it, add to replaceRules: ${suggestion}`);
  const { strategy } = rule;
  if (strategy === 'block')
    return update.block(fields, `a rule blocks it. To replace it, put this first in replaceRules: ${suggestion}`);
  if (strategy === 'ignore') return yield* ignore(update, immutableChanges);
  if (facts.holdsData && !(rule.allowDataLoss && rule.match.kind === facts.kind)) {
    const why = `replacing a ${facts.kind} destroys data. To allow that, put this first in replaceRules: ${suggestion}`;
    return update.block(fields, why);
  }
  if (denial) return update.refused(denial);
  const reason = `${listFields(fields)} cannot change in place${rule === RECREATED_SOURCE_RULE ? ', and the source was re-created' : ''}`;
  return yield* decideReplace(update, { ...rule, strategy }, { paths, fields, reason });
}
