// The decisions about an object that belongs to another tool. It is replaced if an immutable field differs, and is
// otherwise left alone. The rules, the strategies and their steps are those of every other replace.
import { patchBetween } from '../../compare/patch.js';
import { pathOf } from '../../compare/path-steps.js';
import type { DiffEntry } from '../../compare/diff.js';
import { overlaps, type FieldPath } from '../../json/path.js';
import { parseJson, stringifyJson } from '../../json/text.js';
import { listAt, type JsonObject } from '../../json/value.js';
import type { Inquiry } from '../../kinds/inquiry.js';
import type { KubeObject } from '../../kube/object.js';
import { Comparison } from '../decide/comparison.js';
import { decideUpdate } from '../decide/decide-update.js';
import type { ConvergeDecision, DecisionInput, ReplaceStep } from '../decide/decision.js';
import { problem } from '../decide/problems.js';
import { finishReplace, nextDeleteStep, waitForTermination } from '../replace/replace-steps.js';
import { declaredImmutable } from '../replace/rules.js';
import { changesOfInstaller } from './changes.js';
import { isOurEntry, managerForPatch, withEarlierManagers, withoutPreparation } from './managers.js';

const NOTHING: ConvergeDecision = { action: 'none', problems: [] };

function patchStep(live: KubeObject, next: KubeObject): ReplaceStep {
  const patch = patchBetween(live, next).body as JsonObject;
  return { do: 'patch', object: live, patch };
}

/** A patch of a related object, such as a PersistentVolumeClaim, must not add a field manager of ours to it. */
function withExistingManager(step: ReplaceStep, live: KubeObject): ReplaceStep {
  if (step.do !== 'patch' || step.object.metadata.uid === live.metadata.uid) return step;
  return { ...step, fieldManager: managerForPatch(step.object, step.patch) };
}

/** Whether an immutable field may differ. If none can, the object needs no dry run. */
function mayChangeImmutableField(
  { facts, policy }: DecisionInput,
  comparison: Comparison,
  changes: readonly DiffEntry[],
): boolean {
  const isChanged = (path: FieldPath): boolean => changes.some(({ steps }) => overlaps(pathOf(steps), path));
  if (declaredImmutable(policy.rules, facts).some(isChanged)) return true;
  if (!facts.listsAllImmutableFields) return changes.some(({ steps }) => steps[0] !== 'metadata');
  const next = comparison.after(changes);
  return (facts.immutable ?? []).some((row) => row.when(comparison.live, next) && isChanged(row.path));
}

function* decideOldObject(input: DecisionInput, live: KubeObject): Inquiry<ConvergeDecision> {
  const { wanted, policy, intent } = input;
  const stored = intent?.handBack?.unprepared;
  const original = withoutPreparation(live, stored === undefined ? undefined : (parseJson(stored) as KubeObject));
  const comparison = wanted && new Comparison(wanted, original, policy.compare, false);
  const changes = comparison ? yield* changesOfInstaller(comparison, policy.handBack?.previous) : [];
  const decision =
    comparison && mayChangeImmutableField(input, comparison, changes)
      ? yield* decideUpdate(input, comparison, changes)
      : NOTHING;
  if (decision.action === 'none' && intent)
    return original === live
      ? { ...decision, action: 'endReplace', isAbandoned: true }
      : { ...decision, action: 'continueReplace', step: patchStep(live, original), isAbandoned: true };
  if (decision.action !== 'replace' || !decision.first || !decision.intent.handBack) return decision;
  // The decision was made for the object without its preparation, but the next step must start from the real one.
  const propagation = decision.intent.strategy === 'orphan' ? 'Orphan' : 'Background';
  const first = original === live ? decision.first : yield* nextDeleteStep(input, live, propagation);
  const isPrepared = original !== live || (first.do === 'patch' && first.object.metadata.uid === live.metadata.uid);
  const handBack = { ...decision.intent.handBack, unprepared: isPrepared ? stringifyJson(original) : undefined };
  return { ...decision, intent: { ...decision.intent, handBack }, first: withExistingManager(first, live) };
}

/**
 * Stops the remaining steps of a replace if the manifest has since changed an immutable field again. They would grow
 * the PVCs to a size that is no longer wanted, which cannot be undone.
 */
function* decideOutdatedReplace(input: DecisionInput, live: KubeObject): Inquiry<ConvergeDecision | undefined> {
  if (!input.wanted || input.wanted.fingerprint === input.intent?.wanted) return undefined;
  const next = yield* decideOldObject({ ...input, intent: undefined, refusal: undefined }, live);
  // The next replace starts only after the command has planned it together with all other objects.
  if (next.action === 'replace') return { action: 'endReplace', isAbandoned: false, problems: [] };
  return next.action === 'blocked' ? next : undefined;
}

/** Decides about an object that exists. If nothing is wanted, a replace that has deleted nothing yet is given up. */
export function* decideHandBack(input: DecisionInput, live: KubeObject): Inquiry<ConvergeDecision> {
  const { intent } = input;
  const owner = input.ownerOf(live);
  if (owner.is === 'foreign') {
    const message = `it belongs to ${owner.owner}; change it there, with a replace rule`;
    return {
      action: 'blocked',
      differences: [],
      problems: [problem('conflict', live.metadata.uid ?? '', [], message)],
    };
  }
  if (live.metadata.deletionTimestamp)
    return intent ? { action: 'wait', wait: waitForTermination(live), problems: [] } : NOTHING;
  if (!intent?.handBack || intent.retiring.some(({ uid }) => uid === live.metadata.uid))
    return yield* decideOldObject(input, live);

  if (live.metadata.managedFields?.some(isOurEntry)) {
    const managers = listAt(parseJson(intent.handBack.successor), 'metadata', 'managedFields') as JsonObject[];
    return { action: 'continueReplace', step: patchStep(live, withEarlierManagers(live, managers)), problems: [] };
  }
  const decision = (yield* decideOutdatedReplace(input, live)) ?? (yield* finishReplace(input, live, intent, []));
  return decision.action === 'continueReplace'
    ? { ...decision, step: withExistingManager(decision.step, live) }
    : decision;
}
