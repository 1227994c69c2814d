import { readinessOf } from '../../kinds/catalog.js';
import { get, type Inquiry } from '../../kinds/inquiry.js';
import type { KubeObject } from '../../kube/object.js';
import type { ConvergeDecision, DecisionInput, ReplaceStep, Wait } from '../decide/decision.js';
import type { ReplaceIntent, Problem } from '../record/record.js';

/** A replace patches other objects under this field manager, so that a patch left by an abandoned one shows as drift. */
export const REPLACE_MANAGER = 'vcsync-replace';

export function waitForTermination({ kind, metadata }: KubeObject): Wait {
  const finalizers = metadata.finalizers?.length ? `, held by the finalizers ${metadata.finalizers.join(', ')}` : '';
  return {
    reason: `the old ${kind} ${metadata.name} is still terminating${finalizers}`,
    stage: `end of ${metadata.uid ?? ''}`,
    since: metadata.deletionTimestamp,
  };
}

/** Returns the next step in deleting a replaced object: first any preparation that its kind needs, then the delete. */
export function* nextDeleteStep(
  { facts }: DecisionInput,
  old: KubeObject,
  propagation: 'Background' | 'Orphan',
): Inquiry<ReplaceStep> {
  return (
    (facts.stepBeforeDelete ? yield* facts.stepBeforeDelete(old) : undefined) ?? {
      do: 'deleteOldObject',
      object: old,
      propagation,
    }
  );
}

/** Reads the old objects under other names that a replace still has to delete. The oldest comes first. */
export function* remainingOldObjects({
  intent,
  live,
  apiVersion,
  facts,
  namespace,
  ownerOf,
}: DecisionInput): Inquiry<KubeObject[]> {
  const found = [];
  for (const { name, uid } of intent?.retiring ?? []) {
    const old =
      name === live?.metadata.name ? undefined : yield* get({ apiVersion, kind: facts.kind }, namespace, name);
    // An object that was replaced during its adoption has no marks. The UID proves that the rule was applied to it.
    if (old?.metadata.uid === uid && ownerOf(old).is !== 'foreign') found.push(old);
  }
  return found;
}

/** Decides the remaining steps of a recorded replace, once the live object is as wanted. */
export function* finishReplace(
  input: DecisionInput,
  live: KubeObject,
  intent: ReplaceIntent,
  problems: readonly Problem[],
): Inquiry<ConvergeDecision> {
  const { facts } = input;
  const [old] = yield* remainingOldObjects(input);
  if (old?.metadata.deletionTimestamp) return { action: 'wait', wait: waitForTermination(old), problems };
  if (old) {
    const readiness = readinessOf(live);
    if (readiness.is === 'ready')
      return { action: 'continueReplace', step: yield* nextDeleteStep(input, old, 'Background'), problems };
    const reason = `${old.metadata.name} stays until ${live.metadata.name} is ready: ${readiness.reason}`;
    return { action: 'wait', wait: { reason, stage: 'readiness' }, problems };
  }
  // The replace is abandoned if the wanted state was changed back before the old object was deleted.
  const isAbandoned = intent.retiring.some(({ uid }) => uid === live.metadata.uid);
  const hasStepAfterCreate = facts.stepAfterCreate && !isAbandoned && intent.strategy !== 'create-first';
  const step = hasStepAfterCreate ? yield* facts.stepAfterCreate(live, intent) : undefined;
  return step ? { action: 'continueReplace', step, problems } : { action: 'endReplace', isAbandoned, problems };
}
