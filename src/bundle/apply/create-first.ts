import { converge, type ConvergeContext } from '../../converge/converge.js';
import { StaleError } from '../../converge/execute.js';
import { resumed, unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import type { ReplaceIntent, RecordState } from '../../converge/record/record.js';
import type { Target } from '../../converge/target.js';
import { listFields } from '../../converge/decide/problems.js';
import { CLAIM } from '../../kinds/volumes.js';

/** The `create-first` replace of this object that has yet to delete its old one, if there is one. */
export function createFirstIntentOf({ replacing }: RecordState, key: string): ReplaceIntent | undefined {
  const intent = replacing[key];
  return intent?.strategy === 'create-first' ? intent : undefined;
}

/**
 * As `converge`, for an object that others refer to: `create-first` stops short of deleting the old one, so that they
 * can move to the new name while both exist. Converging it again finishes the replace.
 */
export async function convergeKeepingOld(target: Target, context: ConvergeContext): Promise<Outcome> {
  const currentIntent = (): ReplaceIntent | undefined => createFirstIntentOf(context.record.state, target.key);
  const currentName = (): string => context.record.state.names[target.key] ?? target.name.name;
  const nameBefore = currentName();
  try {
    const outcome = await converge({ ...target, confirm: async () => Promise.resolve(!currentIntent()) }, context);
    // A claim may not be bound until a Pod uses it.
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
      change: { ...resumed(intent), reason, consequences: [`it is named ${name} from now on`] },
    };
  }
}
