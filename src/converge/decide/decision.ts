import type { DiffEntry } from '../../compare/diff.js';
import type { Patch } from '../../compare/patch.js';
import type { MigrationStep, KindFacts } from '../../kinds/facts.js';
import type { Refusal } from '../../kinds/inquiry.js';
import type { KubeObject } from '../../kube/object.js';
import type { WantedObject } from './comparison.js';
import type { ReplaceIntent, Problem } from '../record/record.js';
import type { Owner, ConvergePolicy } from '../target.js';

/** Everything that `decide` needs to know about one object. */
export interface DecisionInput {
  readonly facts: KindFacts;
  /** The wanted object, under the name that the live object has now. Undefined if the object should not exist. */
  readonly wanted: WantedObject | undefined;
  /** The live object must be deleted so that another can take its name. */
  readonly recreate?: { readonly successor: WantedObject | undefined } | undefined;
  /** What an unmarked object must equal for `adopt: ifEqual`, if that is not `wanted`. */
  readonly objectForAdoption?: KubeObject | undefined;
  /** The object's name without the suffix that `create-first` adds. */
  readonly plainName: string;
  readonly namespace: string | undefined;
  readonly apiVersion: string;
  readonly live: KubeObject | undefined;
  readonly ownerOf: (live: KubeObject) => Owner;
  readonly policy: ConvergePolicy;
  /** The problems that the record has for this object. */
  readonly knownProblems: readonly Problem[];
  /** The replace that is in progress. */
  readonly intent: ReplaceIntent | undefined;
  /** The fingerprint of the wanted state that the object was last replaced for. */
  readonly replacedFor: string | undefined;
  /** Set if the server has refused the write of the previous decision. */
  readonly refusal?: Refusal | undefined;
}

/** What to do with one object. `problems` are those that remain after the decision has been carried out. */
export type ConvergeDecision = { readonly problems: readonly Problem[] } & (
  | { readonly action: 'none' }
  | { readonly action: 'blocked'; readonly differences: readonly DiffEntry[] }
  | { readonly action: 'create'; readonly object: KubeObject }
  | {
      readonly action: 'patch' | 'adopt';
      readonly live: KubeObject;
      readonly patch: Patch;
      readonly differences: readonly DiffEntry[];
    }
  | { readonly action: 'delete'; readonly live: KubeObject }
  /** Starts or resumes a replace. The step `first` is taken once the intent is stored in the record. */
  | {
      readonly action: 'replace';
      readonly intent: ReplaceIntent;
      readonly successorName: string;
      readonly first: ReplaceStep | undefined;
      readonly differences: readonly DiffEntry[];
      readonly reason: string;
      readonly consequences: readonly string[];
    }
  /** A later step of the replace that is stored in the record. If it was abandoned, the step undoes an earlier one. */
  | { readonly action: 'continueReplace'; readonly step: ReplaceStep; readonly isAbandoned?: boolean }
  /** The object that `create-first` was about to create is no longer wanted, so this older object stays in use. */
  | { readonly action: 'keepOldObject'; readonly successorName: string }
  /** The replace is over. If it was abandoned, nothing has been deleted. */
  | { readonly action: 'endReplace'; readonly isAbandoned: boolean }
  | { readonly action: 'wait'; readonly wait: Wait }
);

export type ReplaceStep =
  | MigrationStep
  | { readonly do: 'deleteOldObject'; readonly object: KubeObject; readonly propagation: 'Background' | 'Orphan' };

export interface Wait {
  readonly reason: string;
  /** A stable name for what is awaited, if the wording of `reason` varies. Each new stage restarts the deadline. */
  readonly stage?: string;
  /** When the wait began, if the cluster records that. Otherwise the wait is counted from when we first see it. */
  readonly since?: string | undefined;
}
