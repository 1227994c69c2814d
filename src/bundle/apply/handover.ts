import { converge, type Scope } from '../../converge/converge.js';
import { StaleError } from '../../converge/execute.js';
import { resumed, settledAs, type Outcome } from '../../converge/outcome.js';
import type { Intent, RecordState } from '../../converge/record/record.js';
import type { Target } from '../../converge/target.js';
import { naming } from '../../converge/decide/problems.js';
import { CLAIM } from '../../kinds/volumes.js';

/** The `create-first` replace of this object that has yet to delete its old one, if there is one. */
export function handoverOf({ replacing }: RecordState, key: string): Intent | undefined {
  const intent = replacing[key];
  return intent?.strategy === 'create-first' ? intent : undefined;
}

/**
 * As `converge`, for an object that others refer to: `create-first` stops short of deleting the old one, so that they
 * can move to the new name while both exist. Converging it again finishes the replace.
 */
export async function convergeKeepingOld(target: Target, scope: Scope): Promise<Outcome> {
  const handover = (): Intent | undefined => handoverOf(scope.record.state, target.key);
  const currentName = (): string => scope.record.state.names[target.key] ?? target.name.name;
  const nameBefore = currentName();
  try {
    const outcome = await converge({ ...target, confirm: async () => Promise.resolve(!handover()) }, scope);
    // A claim may not be bound until a Pod uses it.
    const needsReferrer = scope.mode === 'execute' && target.resource.kind === CLAIM.kind && handover();
    return needsReferrer ? { ...outcome, waiting: undefined } : outcome;
  } catch (error) {
    const intent = handover();
    if (!intent || !(error instanceof StaleError) || error.of !== 'source') throw error;
    const name = currentName();
    if (name === nameBefore) return settledAs(name);
    const reason = `${naming(intent.fields)} cannot change in place`;
    return {
      ...settledAs(name),
      change: { ...resumed(intent), reason, consequences: [`it is named ${name} from now on`] },
    };
  }
}
