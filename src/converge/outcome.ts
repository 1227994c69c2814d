import type { DiffEntry } from '../compare/diff.js';
import type { FieldDifference } from '../compare/values.js';
import type { KindFacts } from '../kinds/facts.js';
import type { ObjectHealth } from '../kinds/health.js';
import type { KubeObject } from '../kube/object.js';
import type { ConvergeDecision } from './decide/decision.js';
import { pathsOf } from './decide/immutability.js';
import type { ReplaceIntent, Problem } from './record/record.js';
import { maskField } from './redact.js';
import { describeDrift, fieldsOf } from './decide/problems.js';

/** What was done to one object. In a plan, it is what would be done. */
export interface ObjectChange {
  readonly action: 'create' | 'patch' | 'adopt' | 'replace' | 'delete';
  readonly strategy?: ReplaceIntent['strategy'];
  /** The changed fields. For a replace, they are the immutable fields that made it necessary. */
  readonly fields: readonly string[];
  readonly reason: string;
  readonly consequences: readonly string[];
  /** Describes the drift that the change reverts, and who caused it. */
  readonly drift?: string | undefined;
}

export interface Outcome {
  /** The live object's name. */
  readonly name: string;
  readonly live?: KubeObject | undefined;
  readonly change?: ObjectChange | undefined;
  /** The values behind the change or the problem. Secret values are masked. */
  readonly differences: readonly FieldDifference[];
  readonly problems: readonly Problem[];
  /** The problems that had not been reported before this pass. */
  readonly newProblems: readonly Problem[];
  /** What the object is waiting for. The object is not done while this is set. */
  readonly waiting?: string | undefined;
  /** Set if the waiting object is no longer wanted. */
  readonly waitsToDelete?: boolean;
  /** A wait for a dependency or a failing request that has lasted long enough to be reported. */
  readonly stalled?: Problem | undefined;
  /** The object's kind is not mirrored, although its owner may think so. Nothing was planned for it. */
  readonly notMirrored?: Problem | undefined;
  /** The health of the live object. It is set only in the report of a command, which does not keep `live`. */
  readonly health?: ObjectHealth | undefined;
  /** When to plan the object again, even if no watch event comes. */
  readonly requeueAfterMs?: number | undefined;
}

export function maskedDifferences(facts: KindFacts, differences: readonly DiffEntry[]): FieldDifference[] {
  return differences.flatMap(({ fields }) => fields.map((field) => maskField(facts, field)));
}

export function resumedReplace({ strategy, fields }: ReplaceIntent): ObjectChange {
  return {
    action: 'replace',
    strategy,
    fields,
    reason: 'a replace that was begun earlier is finished',
    consequences: [],
  };
}

/** The copy of an earlier source of the same name is deleted, and a new one is created. */
export const RECREATED: ObjectChange = {
  action: 'replace',
  strategy: 'recreate',
  fields: [],
  reason: 'the source was re-created',
  consequences: [],
};

export function dataLossOf(facts: KindFacts): string[] {
  return facts.holdsData ? ['the data that it holds is lost'] : [];
}

export function deletionChange(facts: KindFacts): ObjectChange {
  return { action: 'delete', fields: [], reason: 'it is no longer wanted', consequences: dataLossOf(facts) };
}

/** Describes a decision for reports. Undefined if the decision changes nothing, or is only a step of a replace. */
export function changeOf(decision: ConvergeDecision, facts: KindFacts): ObjectChange | undefined {
  switch (decision.action) {
    case 'create':
      return { action: 'create', fields: [], reason: 'it does not exist', consequences: [] };
    case 'delete':
      return deletionChange(facts);
    case 'replace':
      return { ...resumedReplace(decision.intent), reason: decision.reason, consequences: decision.consequences };
    case 'patch':
    case 'adopt': {
      const { action, differences } = decision;
      const drifted = action === 'adopt' ? [] : differences.filter(({ cause }) => cause === 'drift');
      const drift = drifted.length > 0 ? describeDrift(drifted) : undefined;
      const reasons = [
        ...(differences.length > drifted.length || !drift ? ['the source has changed'] : []),
        ...(drift ? [`drift: ${drift}`] : []),
      ];
      const consequences = facts.patchConsequences?.(pathsOf(differences)) ?? [];
      return {
        action,
        fields: fieldsOf(differences),
        reason:
          action === 'adopt' ? 'it exists without the ownership labels and annotations of vcsync' : reasons.join('; '),
        consequences,
        drift,
      };
    }
    default:
      return undefined;
  }
}

/** The outcome for an object that was neither read nor written. */
export function unchangedOutcome(name: string, problems: readonly Problem[] = []): Outcome {
  return { name, differences: [], problems, newProblems: [] };
}
