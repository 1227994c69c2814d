import type { DiffEntry } from '../../compare/diff.js';
import { stableJson } from '../../json/text.js';
import type { Refusal } from '../../kinds/inquiry.js';
import type { Comparison } from './comparison.js';
import type { ConvergeDecision, DecisionInput } from './decision.js';
import type { Problem } from '../record/record.js';
import { rulesText } from '../replace/rules.js';
import { fieldsOf, listFields, problem, refusedFieldsOf } from './problems.js';

/** The changes that a live object needs. Each method builds one of the possible decisions about them. */
export class PendingUpdate {
  constructor(
    readonly input: DecisionInput,
    readonly comparison: Comparison,
    readonly changes: readonly DiffEntry[],
  ) {}

  /**
   * Returns a digest of what a problem depends on: the wanted state, the live UID, the rules, and the conditions that
   * make fields immutable. `finding` is what a read of other objects showed, if the problem depends on that too.
   */
  basis(relevantChanges = this.changes, finding = ''): string {
    const { wanted, live } = this.comparison;
    const { facts, policy } = this.input;
    const next = this.comparison.after(this.changes);
    return wanted.digest(
      stableJson([
        wanted.fingerprint,
        live.metadata.uid ?? '',
        rulesText(policy.rules, facts, policy.subject),
        (facts.immutable ?? []).map((row) => row.when(live, next)),
        fieldsOf(relevantChanges),
        finding,
      ]),
    );
  }

  patch(
    changes = this.changes,
    withheld: readonly DiffEntry[] = [],
    problems: readonly Problem[] = [],
  ): ConvergeDecision {
    const { live } = this.comparison;
    // An object that is handed back gets no patch. Its own tool, such as Helm, makes the changes that need no replace.
    const patch = this.input.policy.handBack ? undefined : this.comparison.patch(changes, withheld);
    if (!patch) return { action: 'none', problems };
    const action = this.input.ownerOf(live).is === 'unmarked' ? 'adopt' : 'patch';
    return { action, live, patch, differences: changes, problems };
  }

  blockWith(why: Problem): ConvergeDecision {
    return { action: 'blocked', differences: this.changes, problems: [why] };
  }

  block(fields: readonly string[], why: string, finding?: string): ConvergeDecision {
    const message = `${listFields(fields)} cannot change in place, and ${why}`;
    return this.blockWith(problem('blocked', this.basis(this.changes, finding), fields, message));
  }

  refused(refusal: Refusal): ConvergeDecision {
    const named = refusedFieldsOf(refusal);
    const fields = named.length > 0 ? named : fieldsOf(this.changes);
    return this.blockWith(problem('refused', this.basis(), fields, refusal.message));
  }

  without(withheld: readonly DiffEntry[]): DiffEntry[] {
    return this.changes.filter((change) => !withheld.includes(change));
  }

  ignore(withheld: readonly DiffEntry[], rest: readonly DiffEntry[] = this.without(withheld)): ConvergeDecision {
    const fields = fieldsOf(withheld);
    const message = `${listFields(fields)} cannot change; a rule in replaceRules with strategy: ignore keeps the live value`;
    return this.patch(rest, withheld, [problem('ignored', this.basis(withheld), fields, message)]);
  }
}
