// Plans one source and its copy. It does no I/O, so tables can test it.
import { problem, tooDeepProblem } from '../converge/decide/problems.js';
import { nameHash } from '../converge/names.js';
import { planSpec, type Plan, type SpecPlan, type SpecWrite } from '../converge/plan.js';
import type { Problem } from '../converge/record/record.js';
import { CONFLICT_POLL_MS, DEPENDENCY_DEADLINE_MS, soonest } from '../converge/report/reporter.js';
import type { WantedState } from '../converge/target.js';
import type { Inquiry } from '../kinds/inquiry.js';
import { tooDeepField } from '../kube/nesting.js';
import type { KubeObject } from '../kube/object.js';
import type { CopyAction, LifecyclePlan } from './lifecycle/lifecycle.js';
import { lifecycleOf } from './lifecycle/lifecycles.js';
import { translate } from './mapping/translate.js';
import { Collector, type LiveRead } from './planning/collector.js';
import { copyBackWrite } from './planning/copy-back.js';
import { COPY_LIMIT_RETRY_MS, refusalOverLimit } from './planning/copy-limit.js';
import { dueWrites } from './planning/due-writes.js';
import { gateBeforeCreate, gateBeforeLifecycle } from './planning/host-namespace-gate.js';
import { stateWithCopy, stateWithoutCopy } from './planning/wanted-state.js';
import { hasStaleCopy, type Snapshot } from './snapshot.js';
import type { SyncContext } from './sync-context.js';
import { Untranslatable } from './untranslatable.js';
import { COPY_LABEL, type Write, type Writes } from './write.js';

/** `problems` are those of the copy. `waitsFor` is a dependency; a wait for a replace is in `copyPlan`. */
export interface MirrorPlan extends Plan<SpecWrite | Write> {
  /** Live reads that must be answered before there can be a plan. */
  readonly reads?: readonly LiveRead[];
  /** The namespace that the translation gives the copy. */
  readonly copyNamespace?: string | undefined;
  /** Whether the copy is synced, kept, deleted or re-created. Undefined if the plan has not got that far. */
  readonly copyAction?: CopyAction;
  /** What `decide` made of the copy. Undefined also if the copy is left as it is. */
  readonly copyPlan?: SpecPlan | undefined;
  /** What the translation dropped. */
  readonly warnings?: readonly Problem[];
  /** The problems of parts of the object, and of its other writes. */
  readonly extraProblems?: readonly Problem[];
  /** A write was accepted and is still wanted, so the next watch event must not be skipped. */
  readonly hasIneffectiveWrite?: boolean;
  /** The copy is as its source calls for, with no problem, warning or requeue timer. */
  readonly isCopyInSync?: boolean;
  /** The plan creates or patches the copy, and no other write can follow from that. */
  readonly isCopyWriteLast?: boolean;
}

/** The copy is either brought to a wanted state, or left as it is. */
interface CopyGoal extends LifecyclePlan {
  readonly state?: WantedState | undefined;
  readonly problems?: readonly Problem[] | undefined;
  /** True if the translation was skipped, because nothing that it reads has changed. */
  readonly isStillInSync?: boolean;
}

export function* plan(snapshot: Snapshot): Inquiry<MirrorPlan> {
  if (snapshot.brake.allWritesHeldReason !== undefined)
    return planWhileStopped(snapshot, snapshot.brake.allWritesHeldReason);
  if (snapshot.progress.hasCopyFailed) return planExtraWrites(snapshot, { writes: [], problems: [] }, []);

  // 1. The lifecycle says whether the copy is synced, kept, deleted or re-created. The kind translates the source.
  const collected = new Collector(snapshot);
  const copy = chooseCopyGoal(snapshot, collected);
  if (collected.waitsFor && snapshot.waitedMs >= DEPENDENCY_DEADLINE_MS) return planLongWait(snapshot, collected);
  if (collected.isIncomplete) return planForMissingInputs(collected);

  // 2. Some writes must come first, such as adding a finalizer.
  const first = dueWrites(copy.writesBefore ?? [], snapshot);
  if (first.writes.length > 0) return { writes: first.writes, problems: [] };

  // 3. `decide` compares the wanted copy with the live one.
  const copyNamespace = copy.state?.name.namespace;
  if (copy.state && needsLiveCopy(snapshot, copy.state))
    return { writes: [], problems: [], reads: ['copy'], copyNamespace };
  const copyPlan = copy.state && (yield* planSpec(copy.state, snapshot.copyState));
  const planned: MirrorPlan = {
    writes: copyPlan?.writes ?? [],
    problems: copyPlan?.problems ?? copy.problems ?? [],
    requeueAfterMs: collected.requeueAfterMs,
    copyNamespace,
    copyAction: copy.action,
    copyPlan,
    warnings: snapshot.syncSpec.from.side === 'virtual' ? collected.warnings : [],
    extraProblems: [...collected.refusedParts, ...first.knownRefusals],
    hasIneffectiveWrite: first.hasIneffectiveWrite,
    isCopyInSync: isCopyInSync(copy, copyPlan, collected),
    isCopyWriteLast: isCopyWriteLast(snapshot, copy, copyPlan),
  };

  // 4. Once the copy needs nothing more, the rest follows: a binding, a status, the removal of a finalizer.
  return planned.writes.length > 0 ? planned : planExtraWrites(snapshot, planned, copy.writesAfter ?? []);
}

function chooseCopyGoal(snapshot: Snapshot, collected: Collector): CopyGoal {
  const { source, syncSpec } = snapshot;
  const gated = gateBeforeLifecycle(snapshot, collected);
  if (gated) return { action: { do: 'keep' }, problems: gated };
  const lifecycle = lifecycleOf(syncSpec);
  const lifecyclePlan = source
    ? lifecycle.plan(collected.contextFor(source), snapshot)
    : lifecycle.planOrphan(snapshot, collected, collected.cache);
  const { action } = lifecyclePlan;
  const keep = (...problems: Problem[]): CopyGoal => ({ ...lifecyclePlan, writesBefore: [], problems });
  if (action.do === 'keep') return keep(...(action.problem ? [action.problem] : []));
  if (action.do === 'delete' || !source)
    return syncSpec.config.prune ? { ...lifecyclePlan, state: stateWithoutCopy(snapshot) } : keep();
  const tooDeep = tooDeepField(source);
  if (tooDeep) return keep(tooDeepProblem(source, tooDeep, 'the object'));
  try {
    if (action.do === 'sync') return planSync(snapshot, collected, source, { ...lifecyclePlan, action });
    const isValidated = action.validatesSuccessor && !snapshot.copy?.metadata.deletionTimestamp;
    const successor = isValidated ? translate(syncSpec, collected.contextFor(source))?.compared : undefined;
    return { ...lifecyclePlan, state: { ...stateWithoutCopy(snapshot), recreate: { successor } } };
  } catch (error) {
    return keep(refusalOf(source, error));
  }
}

function planSync(
  snapshot: Snapshot,
  collected: Collector,
  source: KubeObject,
  lifecyclePlan: LifecyclePlan & { action: { do: 'sync' } },
): CopyGoal {
  const { syncSpec, copy, progress, isDryRun } = snapshot;
  const { kind, config } = syncSpec;
  const { action } = lifecyclePlan;
  const context = collected.contextFor(source);
  const writesBefore = (): Writes => [
    ...(lifecyclePlan.writesBefore ?? []),
    ...(copy && !hasStaleCopy(snapshot) ? (kind.updateCopyFirst?.(source, copy, context) ?? []) : []),
  ];
  if (snapshot.canSkipTranslation) return { isStillInSync: true, ...lifecyclePlan, writesBefore: writesBefore() };
  const leftAsItIs = { ...lifecyclePlan, writesBefore: [] };
  const gated = gateBeforeCreate(snapshot, collected);
  if (gated) return { ...leftAsItIs, problems: gated };
  const translation = translate(syncSpec, context);
  if (collected.isIncomplete) return leftAsItIs;
  if (!translation)
    return config.prune && !action.neverDeletes ? { ...leftAsItIs, state: stateWithoutCopy(snapshot) } : leftAsItIs;

  const overLimit = refusalOverLimit(snapshot, translation.atCreation);
  if (overLimit) {
    collected.requeueAfter(COPY_LIMIT_RETRY_MS);
    return { ...leftAsItIs, problems: [overLimit] };
  }
  if (kind.onUnmarkedObject === 'leave' && config.adopt === 'never' && !copy) {
    if (!progress.hasReadCopy) collected.reads.push('copy');
    if (context.otherAtCopyName) collected.requeueAfter(CONFLICT_POLL_MS);
    if (context.otherAtCopyName) return leftAsItIs;
  }

  let state = stateWithCopy(snapshot, translation, action);
  const copyBack = copyBackWrite(snapshot, state);
  // Do not revert the host's edit until it has been written to the source. If that write was sent and the edit still
  // differs, the tenant's admission has undone it, and the edit is reverted.
  if (copyBack && (isDryRun || !progress.sent.has(copyBack.label)))
    state = { ...state, policy: { ...state.policy, onDrift: 'report' } };
  return { state, ...lifecyclePlan, writesBefore: [copyBack, ...writesBefore()] };
}

function isCopyInSync(goal: CopyGoal, copyPlan: SpecPlan | undefined, collected: Collector): boolean {
  if (goal.isStillInSync) return true;
  if (!copyPlan?.state.wanted || collected.hasProblemsOrTimer) return false;
  return copyPlan.writes.length === 0 && copyPlan.problems.length === 0 && copyPlan.waitsFor === undefined;
}

/** Whether the pass can end after this create or patch, because no other write or step of a replace can follow it. */
function isCopyWriteLast({ syncSpec, copyState }: Snapshot, goal: CopyGoal, copyPlan: SpecPlan | undefined): boolean {
  const { toVirtual, updateCopy, updateCopyFirst } = syncSpec.kind;
  const action = copyPlan?.writes[0]?.decision.action;
  const hasOtherWrites =
    (toVirtual ?? updateCopy ?? updateCopyFirst ?? goal.writesAfter) !== undefined ||
    syncSpec.config.onDrift === 'copyBack';
  return (action === 'create' || action === 'patch') && !hasOtherWrites && copyState.intent === undefined;
}

/** A cache miss does not prove that the name is free, unless the name has a hash and no conflict is on record. */
function needsLiveCopy({ copyState, syncSpec, record, progress }: Snapshot, { wanted }: WantedState): boolean {
  if (progress.hasReadCopy) return false;
  const canTrustMiss = !wanted || (syncSpec.mapper.hasUniqueNames && record.problems.length === 0);
  return copyState.intent !== undefined || (!copyState.live && !canTrustMiss);
}

function planExtraWrites(snapshot: Snapshot, planned: MirrorPlan, lifecycleWrites: Writes): MirrorPlan {
  const { source, copy } = snapshot;
  if (tooDeepField(source) || tooDeepField(copy)) return planned;
  const collected = new Collector(snapshot);
  const wanted = [...lifecycleWrites];
  // If one part cannot be translated, such as the status, that is reported and the other parts go on.
  for (const planPart of source ? kindParts(snapshot, collected.contextFor(source), planned.problems) : []) {
    try {
      wanted.push(...(planPart() ?? []));
    } catch (error) {
      collected.refusedParts.push(refusalOf(source, error));
    }
  }
  if (collected.isIncomplete) return { ...planned, ...planForMissingInputs(collected), problems: planned.problems };
  const due = dueWrites(wanted, snapshot, planned.problems.length > 0 ? [COPY_LABEL] : []);
  return {
    ...planned,
    writes: due.writes,
    requeueAfterMs: soonest(planned.requeueAfterMs, collected.requeueAfterMs),
    extraProblems: [
      ...(planned.extraProblems ?? []),
      ...due.knownRefusals,
      ...collected.refusedParts,
      ...collected.warnings,
    ],
    hasIneffectiveWrite: planned.hasIneffectiveWrite === true || due.hasIneffectiveWrite,
  };
}

/** The functions that give the kind's writes beside the copy's spec. */
function kindParts(
  snapshot: Snapshot,
  context: SyncContext,
  problems: readonly Problem[],
): (() => Writes | undefined)[] {
  const { syncSpec, progress } = snapshot;
  const { source, copy } = context;
  const { kind } = syncSpec;
  if (progress.hasCopyFailed || hasStaleCopy(snapshot)) return [() => kind.withoutCopy?.(context, 'pending')];
  if (copy) return [() => kind.toVirtual?.(source, copy, context), () => kind.updateCopy?.(source, copy, context)];
  return [() => kind.withoutCopy?.(context, 'absent'), () => [lifecycleOf(syncSpec).showProblems?.(context, problems)]];
}

/** The plan of an object that waits, or that needs a live read or a token first. */
function planForMissingInputs({ waitsFor, reads, tokenRequests, requeueAfterMs }: Collector): MirrorPlan {
  if (waitsFor) return { writes: [], problems: [], waitsFor, requeueAfterMs };
  return reads.length > 0 ? { writes: [], problems: [], reads } : { writes: tokenRequests, problems: [] };
}

/**
 * Plans an object whose wait has passed the deadline. The wait is now what is reported, so an earlier refusal is
 * removed from the object's status.
 */
function planLongWait(snapshot: Snapshot, collected: Collector): MirrorPlan {
  const { source, syncSpec } = snapshot;
  const removal = source && lifecycleOf(syncSpec).showProblems?.(collected.contextFor(source), []);
  return { ...planForMissingInputs(collected), writes: dueWrites([removal], snapshot).writes };
}

/** Plans an object while the brake stops all writes. A Pod that another tenant has placed also reports that. */
function planWhileStopped(snapshot: Snapshot, reason: string): MirrorPlan {
  const { source, copy, syncSpec } = snapshot;
  const lifecycle = lifecycleOf(syncSpec);
  const isPlaced = source && !copy && lifecycle.placedBy?.(source, snapshot.tenant) !== undefined;
  const action = isPlaced ? lifecycle.plan(new Collector(snapshot).contextFor(source), snapshot).action : undefined;
  const own = action?.do === 'keep' && action.problem ? [action.problem] : [];
  return { writes: [], problems: [...own, problem('held', 'mirror', [], reason)], copyAction: { do: 'keep' } };
}

/** Any error but `Untranslatable` is thrown again. */
function refusalOf(source: KubeObject | undefined, error: unknown): Problem {
  if (!(error instanceof Untranslatable)) throw error;
  const fields = [...new Set(error.refusals.map(({ field }) => field))];
  return problem('refused', nameHash(`${source?.metadata.uid ?? ''} ${error.message}`), fields, error.message);
}
