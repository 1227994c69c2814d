import { converge, type ConvergeContext } from '../../converge/converge.js';
import type { Outcome } from '../../converge/outcome.js';
import type { Target } from '../../converge/target.js';
import { recordProblems } from '../../converge/report/reporter.js';
import type { KubeObject } from '../../kube/object.js';
import { CREATE_ONLY_ANNOTATION, withOwnershipMarks, type BundleId } from '../ownership-marks.js';

/** Creates the object if it is missing. An existing object is never changed, except that adoption adds our marks. */
export async function convergeCreateOnly(target: Target, context: ConvergeContext, bundle: BundleId): Promise<Outcome> {
  const outcome = await converge(
    { ...target, policy: { ...target.policy, holdReason: CREATE_ONLY_ANNOTATION } },
    context,
  );
  const { live } = outcome;
  if (!live || !outcome.problems.some(({ state }) => state === 'held')) return outcome;
  if (target.ownerOf(live).is === 'unmarked') {
    const { apiVersion, kind } = live;
    const bare: KubeObject = { apiVersion, kind, metadata: { ...target.name } };
    return converge({ ...target, wanted: withOwnershipMarks(bare, bundle) }, context);
  }
  await recordProblems(target.key, [], context);
  return { ...outcome, differences: [], problems: [] };
}
