import { converge, type ConvergeContext } from '../../converge/converge.js';
import { StaleError } from '../../converge/executor.js';
import { resumedReplace, unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import { currentNameOf, type ReplaceIntent, type RecordState } from '../../converge/record/record.js';
import type { Target } from '../../converge/target.js';
import { listFields } from '../../converge/decide/problems.js';
import { CLAIM } from '../../kinds/volumes.js';

/** Returns the object's `create-first` replace, if one has not deleted the old object yet. */
export function createFirstIntentOf({ replacing }: RecordState, key: string): ReplaceIntent | undefined {
  const intent = replacing[key];
  return intent?.strategy === 'create-first' ? intent : undefined;
}

/**
 * Converges an object that other objects refer to. A `create-first` replace stops before it deletes the old object, so
 * that the references can move to the new name while both exist. A later `converge` finishes the replace.
 */
export async function convergeKeepingOld(target: Target, context: ConvergeContext): Promise<Outcome> {
  const currentIntent = (): ReplaceIntent | undefined => createFirstIntentOf(context.record.state, target.key);
  const currentName = (): string => currentNameOf(context.record.state, target);
  const nameBefore = currentName();
  try {
    // `confirm` is asked before every delete. Its refusal ends the pass with the `StaleError` that is caught below.
    const outcome = await converge({ ...target, confirm: async () => Promise.resolve(!currentIntent()) }, context);
    // Do not wait for a PersistentVolumeClaim (PVC): it may stay unbound until a Pod uses it.
    const needsReferrer = context.mode === 'execute' && target.resource.kind === CLAIM.kind && currentIntent();
    return needsReferrer ? { ...outcome, waiting: undefined } : outcome;
  } catch (error) {
    const intent = currentIntent();
    if (!intent || !(error instanceof StaleError) || error.of !== 'source') throw error;
    const name = currentName();
    if (name === nameBefore) return unchangedOutcome(name);
    const reason = `${listFields(intent.fields)} cannot change in place`;
    return {
      ...unchangedOutcome(name),
      change: { ...resumedReplace(intent), reason, consequences: [`it is named ${name} from now on`] },
    };
  }
}
