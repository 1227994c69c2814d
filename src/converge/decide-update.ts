import type { Difference } from '../compare/diff.js';
import { formatPath, parsePath } from '../json/path.js';
import { stableJson } from '../json/text.js';
import type { Inquiry, Refusal } from '../kinds/inquiry.js';
import type { Comparison } from './comparison.js';
import { decideReplace } from './decide-replace.js';
import type { Decision, Situation } from './decision.js';
import { dryPatch, knownImmutable, narrowDown, pathsOf, touching, widened } from './immutability.js';
import type { Verdict } from './record.js';
import { declaredImmutable, FOLLOW_THE_SOURCE, ruleFor, rulesText, ruleToPaste } from './rules.js';
import { refusalOfReplacement } from './validation.js';
import { fieldsOf, naming, verdict } from './verdicts.js';

/** An update that is due, and the ways to end its decision. */
export class Update {
  constructor(
    readonly situation: Situation,
    readonly comparison: Comparison,
    readonly changes: readonly Difference[],
  ) {}

  /** The wanted state, the live UID, the rules, and those conditions of the live object that immutability rests on. */
  basis(fields: readonly string[]): string {
    const { wanted, live } = this.comparison;
    const { facts, policy } = this.situation;
    const next = this.comparison.after(this.changes);
    const conditions = (facts.immutable ?? []).map((row) => row.when(live, next));
    return wanted.digest(
      stableJson([
        wanted.fingerprint,
        live.metadata.uid ?? '',
        rulesText(policy.rules, facts, policy.subject),
        conditions,
        [...fields],
      ]),
    );
  }

  patch(changes = this.changes, withheld: readonly Difference[] = [], verdicts: readonly Verdict[] = []): Decision {
    const { live } = this.comparison;
    const patch = this.comparison.patch(changes, withheld);
    if (!patch) return { action: 'none', verdicts };
    return {
      action: this.situation.claim(live).is === 'unmarked' ? 'adopt' : 'patch',
      live,
      patch,
      differences: changes,
      verdicts,
    };
  }

  stop(state: 'blocked' | 'refused', fields: readonly string[], message: string): Decision {
    return {
      action: 'blocked',
      differences: this.changes,
      verdicts: [verdict(state, this.basis(fieldsOf(this.changes)), fields, message)],
    };
  }

  refused({ message, causes }: Refusal): Decision {
    const named = causes.flatMap(({ field }) => field ?? []);
    return this.stop('refused', named.length > 0 ? named : fieldsOf(this.changes), message);
  }

  ignore(frozen: readonly Difference[]): Decision {
    const fields = fieldsOf(frozen);
    const ignored = verdict(
      'ignored',
      this.basis(fields),
      fields,
      `${naming(fields)} cannot change; a rule keeps the live value`,
    );
    return this.patch(
      this.changes.filter((change) => !frozen.includes(change)),
      frozen,
      [ignored],
    );
  }
}

/** A verdict that still stands is given again, without asking the server. */
function recalled(update: Update): Decision | undefined {
  const { verdicts, refusal } = update.situation;
  for (const earlier of verdicts) {
    if (
      (earlier.state === 'blocked' || earlier.state === 'refused') &&
      earlier.basis === update.basis(fieldsOf(update.changes))
    ) {
      return { action: 'blocked', differences: update.changes, verdicts: [earlier] };
    }
    if (earlier.state === 'ignored' && !refusal) {
      const frozen = touching(update.changes, earlier.fields.map(parsePath));
      if (earlier.basis === update.basis(fieldsOf(frozen))) return update.ignore(frozen);
    }
  }
  return undefined;
}

/** Patches where the server allows it. Otherwise finds out whether an immutable field or a mistake is the cause. */
export function* decideUpdate(
  situation: Situation,
  comparison: Comparison,
  changes: readonly Difference[],
): Inquiry<Decision> {
  const { facts, policy } = situation;
  const update = new Update(situation, comparison, changes);
  const standing = recalled(update);
  if (standing) return standing;

  const known = knownImmutable(comparison, changes);
  let declared = touching(changes, declaredImmutable(policy.rules, facts));
  let refusal: Refusal | undefined;
  if (declared.length === 0) {
    // The table only predicts. Nothing is replaced unless the server itself refuses the best update that there is.
    refusal = situation.refusal ?? (known.length > 0 ? yield* dryPatch(comparison, changes) : undefined);
    if (!refusal) return update.patch();
    if (refusal.code === 422) {
      const wider = widened(comparison, changes, refusal);
      if (wider.length > changes.length && !(yield* dryPatch(comparison, wider))) return update.patch(wider);
    } else {
      if (refusal.code === 403 && facts.frozenByAdmission)
        declared = touching(changes, yield* facts.frozenByAdmission(comparison.live));
      if (declared.length === 0) return update.refused(refusal);
    }
  }

  const predicted = [...new Set([...declared, ...known])];
  const invalid = yield* refusalOfReplacement(comparison, comparison.wanted.toCreate(), changes);
  if (invalid && (invalid.code !== 403 || predicted.length === 0)) return update.refused(invalid);
  const rest = changes.filter((change) => !predicted.includes(change));
  const found = [...predicted, ...(changes.length > 1 ? yield* narrowDown(comparison, rest, refusal) : [])];
  // The server refuses even an update of our own marks, so the fault is not with any field.
  const content = changes.filter(({ steps }) => steps[0] !== 'metadata');
  if (refusal && declared.length === 0 && content.length === 0) return update.refused(refusal);
  return yield* followRule(update, found.length > 0 ? found : content, invalid);
}

function* followRule(update: Update, frozen: readonly Difference[], invalid: Refusal | undefined): Inquiry<Decision> {
  const { situation, comparison } = update;
  const { facts, policy } = situation;
  const paths = pathsOf(frozen);
  const fields = [...new Set(paths.map(formatPath))].sort();
  const isOutlived = situation.claim(comparison.live).is === 'outlived';
  const rule = ruleFor(policy.rules, facts, policy.subject, paths) ?? (isOutlived ? FOLLOW_THE_SOURCE : undefined);
  const paste = ruleToPaste(facts, policy.subject);
  const block = (why: string): Decision =>
    update.stop('blocked', fields, `${naming(fields)} cannot change in place, and ${why}`);

  if (!rule) return block(`no rule says what to do. To replace it, add to replaceRules: ${paste}`);
  if (rule.strategy === 'block')
    return block(`a rule blocks it. To replace it, put this first in replaceRules: ${paste}`);
  if (rule.strategy === 'ignore') {
    const decision = update.ignore(frozen);
    const rest =
      decision.action === 'patch' || decision.action === 'adopt'
        ? yield* dryPatch(comparison, decision.differences)
        : undefined;
    return rest ? update.refused(rest) : decision;
  }
  if (facts.holdsData && !(rule.allowDataLoss && rule.match.kind === facts.kind)) {
    return block(`replacing a ${facts.kind} destroys data. To allow that, put this first in replaceRules: ${paste}`);
  }
  if (invalid) return update.refused(invalid);
  const reason = `${naming(fields)} cannot change in place${rule === FOLLOW_THE_SOURCE ? ', and the source was re-created' : ''}`;
  const replace = yield* decideReplace(update, { ...rule, strategy: rule.strategy }, { paths, fields, reason });
  return 'obstacle' in replace ? block(`${rule.strategy} is refused: ${replace.obstacle}`) : replace;
}
