import { converge, type ConvergeContext } from '../../converge/converge.js';
import type { Outcome } from '../../converge/outcome.js';
import type { Target } from '../../converge/target.js';
import type { KubeObject } from '../../kube/object.js';
import { withOwnershipMarks, type BundleId } from '../ownership-marks.js';

/** Creates the object if it is missing. An existing object is never changed, except that adoption adds our marks. */
export async function convergeCreateOnly(target: Target, context: ConvergeContext, bundle: BundleId): Promise<Outcome> {
  const outcome = await converge({ ...target, policy: { ...target.policy, isCreateOnly: true } }, context);
  const { live, problems, waiting } = outcome;
  const needsAdoption = live && target.ownerOf(live).is === 'unmarked' && problems.length === 0 && !waiting;
  if (!needsAdoption) return outcome;
  const bare: KubeObject = { apiVersion: live.apiVersion, kind: live.kind, metadata: { ...target.name } };
  return converge({ ...target, wanted: withOwnershipMarks(bare, bundle) }, context);
}
