import type { DiffEntry } from '../compare/diff.js';
import type { Shape } from '../compare/shape.js';
import { equal } from '../json/value.js';
import type { KindFacts } from '../kinds/facts.js';
import type { Inquiry, Probe, Refusal } from '../kinds/inquiry.js';
import type { KubeObject } from '../kube/object.js';
import { WantedObject } from './decide/comparison.js';
import { decide } from './decide/decide.js';
import type { ConvergeDecision, DecisionInput, Wait } from './decide/decision.js';
import { withName } from './names.js';
import type { Problem, ReplaceIntent } from './record/record.js';
import type { WantedState } from './target.js';

/** What must happen to one object, as data. */
export interface Plan<Write> {
  /** They are sent in order, until one of them makes the rest out of date. */
  readonly writes: readonly Write[];
  readonly waitsFor?: Wait | undefined;
  readonly problems: readonly Problem[];
  /** When to plan the object again, even if no watch event comes. */
  readonly requeueAfterMs?: number | undefined;
}

/** A create, patch or delete of the object itself, or a step of its replace, as `decide` has chosen it. */
export interface SpecWrite {
  readonly do: 'applyDecision';
  readonly decision: Exclude<ConvergeDecision, { action: 'none' | 'blocked' | 'wait' }>;
  readonly input: DecisionInput;
}

/** How the work on an object's spec has ended, for this pass. */
export type SpecResult = Pick<Plan<never>, 'problems' | 'waitsFor'>;

/** All that `planSpec` knows about the live object. */
export interface SpecSnapshot {
  readonly facts: KindFacts;
  readonly shape: Shape;
  readonly apiVersion: string;
  readonly digestKey: string;
  /** The name that the object has now, which differs from the wanted one after `create-first`. */
  readonly name: string;
  /** The object at that name, whether or not it is ours. */
  readonly live: KubeObject | undefined;
  /** Recorded problems that are not to be tried again yet. */
  readonly knownProblems: readonly Problem[];
  readonly intent?: ReplaceIntent | undefined;
  readonly replacedFor?: string | undefined;
  /** Another writer keeps undoing our corrections, so drift is only reported for now. */
  readonly areCorrectionsPaused?: boolean;
  /** The result of the previous plan of this pass. It is ignored if the wanted object has changed since. */
  readonly previous?: {
    readonly wanted: KubeObject | undefined;
    readonly refusal: Refusal | undefined;
    readonly result: SpecResult | undefined;
  };
}

export interface SpecPlan extends Plan<SpecWrite> {
  readonly state: WantedState;
  /** The differences that a blocked decision leaves as they are. */
  readonly blockedDifferences?: readonly DiffEntry[] | undefined;
}

/** Ignores the status, because a status write on a source must not have its copy compared again. */
function isEqualExceptStatus(a: KubeObject | undefined, b: KubeObject | undefined): boolean {
  return equal(a && { ...a, status: null }, b && { ...b, status: null });
}

/** A probe, with the object whose secret values must be removed from the server's answer. */
export type SpecProbe = Probe & { readonly wanted?: KubeObject | undefined };

/** Adds the wanted object to each probe that the inquiry yields. */
function* withWantedObject<Result>(inquiry: Inquiry<Result>, wanted: KubeObject | undefined): Inquiry<Result> {
  let step = inquiry.next({ objects: [] });
  while (!step.done) {
    const probe: SpecProbe = { ...step.value, wanted };
    step = inquiry.next(yield probe);
  }
  return step.value;
}

/** Returns the state that adopts an unmarked object by adding only our marks, if the caller has asked for that. */
function forAdoption(state: WantedState, live: KubeObject | undefined): WantedState {
  const { marksForAdoption, wanted, policy } = state;
  if (!marksForAdoption || !live || state.ownerOf(live).is !== 'unmarked') return state;
  return { ...state, wanted: marksForAdoption, objectForAdoption: wanted, policy: { ...policy, isCreateOnly: false } };
}

/** Plans the create, patch, replace or delete of one object. */
export function* planSpec(wantedState: WantedState, snapshot: SpecSnapshot): Inquiry<SpecPlan> {
  const state = forAdoption(wantedState, snapshot.live);
  const { facts, shape, digestKey, name } = snapshot;
  const previous = isEqualExceptStatus(snapshot.previous?.wanted, state.wanted) ? snapshot.previous : undefined;
  if (previous?.result) return { state, writes: [], ...previous.result };
  const normalized = (object: KubeObject | undefined): WantedObject | undefined =>
    object && new WantedObject(withName(object, name), shape, facts, digestKey);
  const input: DecisionInput = {
    facts,
    live: snapshot.live,
    wanted: normalized(state.wanted),
    recreate: state.recreate && { successor: normalized(state.recreate.successor) },
    objectForAdoption: state.objectForAdoption,
    ownerOf: state.ownerOf,
    plainName: state.name.name,
    namespace: state.name.namespace,
    apiVersion: snapshot.apiVersion,
    policy: snapshot.areCorrectionsPaused ? { ...state.policy, onDrift: 'report' } : state.policy,
    knownProblems: snapshot.knownProblems,
    intent: snapshot.intent,
    replacedFor: snapshot.replacedFor,
    refusal: previous?.refusal,
  };
  const decision = yield* withWantedObject(decide(input), state.wanted ?? state.recreate?.successor);
  const { problems } = decision;
  switch (decision.action) {
    case 'none':
      return { state, writes: [], problems };
    case 'blocked':
      return { state, writes: [], problems, blockedDifferences: decision.differences };
    case 'wait':
      return { state, writes: [], problems, waitsFor: decision.wait };
    default:
      return { state, writes: [{ do: 'applyDecision', decision, input }], problems };
  }
}
