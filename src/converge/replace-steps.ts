import { readinessOf } from '../kinds/catalog.js';
import { get, type Inquiry } from '../kinds/inquiry.js';
import type { KubeObject } from '../kube/object.js';
import type { Decision, Situation, Step, Wait } from './decision.js';
import type { Intent, Verdict } from './record.js';

export function terminating({ kind, metadata }: KubeObject): Wait {
  const finalizers = metadata.finalizers?.length ? `, held by the finalizers ${metadata.finalizers.join(', ')}` : '';
  return {
    reason: `the old ${kind} ${metadata.name} is still terminating${finalizers}`,
    since: metadata.deletionTimestamp,
  };
}

/** The next step towards deleting a replaced object: whatever its kind needs first, and then the delete. */
export function* retire({ facts }: Situation, old: KubeObject, propagation: 'Background' | 'Orphan'): Inquiry<Step> {
  return (facts.release ? yield* facts.release(old) : undefined) ?? { do: 'retire', object: old, propagation };
}

/** What is left of a recorded replace, now that the live object is as wanted. */
export function* finishReplace(
  situation: Situation,
  live: KubeObject,
  intent: Intent,
  verdicts: readonly Verdict[],
): Inquiry<Decision> {
  const { facts } = situation;
  for (const { name, uid } of intent.retiring.filter((old) => old.name !== live.metadata.name)) {
    const old = yield* get(live, live.metadata.namespace, name);
    if (old?.metadata.uid !== uid || !['ours', 'outlived'].includes(situation.claim(old).is)) continue;
    if (old.metadata.deletionTimestamp) return { action: 'wait', wait: terminating(old), verdicts };
    const readiness = readinessOf(live);
    if (readiness.is !== 'ready') {
      return {
        action: 'wait',
        wait: { reason: `${name} stays until ${live.metadata.name} is ready: ${readiness.reason}` },
        verdicts,
      };
    }
    return { action: 'finish', step: yield* retire(situation, old, 'Background'), verdicts };
  }
  // The wanted state went back before the old object was deleted.
  const isAbandoned = intent.retiring.some(({ uid }) => uid === live.metadata.uid);
  const settles = facts.settle && !isAbandoned && intent.strategy !== 'create-first';
  const step = settles
    ? yield* facts.settle(live, { ...intent, allowDataLoss: false, allowEmptyVolumes: false })
    : undefined;
  return { action: 'finish', step, verdicts };
}
