import type { Difference } from '../../compare/diff.js';
import type { Patch } from '../../compare/patch.js';
import type { MigrationStep, KindFacts } from '../../kinds/facts.js';
import type { Refusal } from '../../kinds/inquiry.js';
import type { KubeObject } from '../../kube/object.js';
import type { WantedObject } from './comparison.js';
import type { ReplaceIntent, Problem } from '../record/record.js';
import type { Owner, ConvergePolicy } from '../target.js';

/** All that `decide` knows. */
export interface DecisionInput {
  readonly facts: KindFacts;
  /** Under the name that the object has now. Undefined where it should not exist. */
  readonly wanted: WantedObject | undefined;
  /** The live object must be deleted so that another can take its name. */
  readonly recreate?: { readonly successor: WantedObject | undefined } | undefined;
  readonly objectForAdoption?: KubeObject | undefined;
  readonly plainName: string;
  readonly namespace: string | undefined;
  readonly apiVersion: string;
  readonly live: KubeObject | undefined;
  readonly ownerOf: (live: KubeObject) => Owner;
  readonly policy: ConvergePolicy;
  /** What the record says of this object. */
  readonly knownProblems: readonly Problem[];
  readonly intent: ReplaceIntent | undefined;
  readonly replacedFor: string | undefined;
  /** The server's answer to the write that the previous decision made. */
  readonly refusal?: Refusal | undefined;
}

/** The least that must happen. Every decision carries the verdicts that stand once it is carried out. */
export type Decision = { readonly problems: readonly Problem[] } & (
  | { readonly action: 'none' }
  | { readonly action: 'blocked'; readonly differences: readonly Difference[] }
  | { readonly action: 'create'; readonly object: KubeObject }
  | {
      readonly action: 'patch' | 'adopt';
      readonly live: KubeObject;
      readonly patch: Patch;
      readonly differences: readonly Difference[];
    }
  | { readonly action: 'delete'; readonly live: KubeObject }
  /** Begins a replace or goes on with it: `first` is done once the intent is recorded. */
  | {
      readonly action: 'replace';
      readonly intent: ReplaceIntent;
      readonly successorName: string;
      readonly first: ReplaceStep | undefined;
      readonly differences: readonly Difference[];
      readonly reason: string;
      readonly consequences: readonly string[];
    }
  /** A later step of the replace in the record. */
  | { readonly action: 'continueReplace'; readonly step: ReplaceStep }
  /** The successor that `create-first` was about to make is not wanted any more. This older object stands in. */
  | { readonly action: 'keepOldObject'; readonly successorName: string }
  /** The replace is over. An abandoned one has deleted nothing. */
  | { readonly action: 'endReplace'; readonly isAbandoned: boolean }
  | { readonly action: 'wait'; readonly wait: Wait }
);

export type ReplaceStep =
  | MigrationStep
  | { readonly do: 'deleteOldObject'; readonly object: KubeObject; readonly propagation: 'Background' | 'Orphan' };

export interface Wait {
  readonly reason: string;
  /** What is waited for, where the reason's wording varies. Each new stage has the whole deadline. */
  readonly stage?: string;
  /** When the wait began, where the cluster says so. Otherwise it begins when it is first met. */
  readonly since?: string | undefined;
}
