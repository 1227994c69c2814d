import type { Target } from '../../converge/target.js';
import { withOwnershipMarks, type BundleId } from '../ownership-marks.js';

/** The object is created if it is missing. An existing object is never changed, except that adoption adds our marks. */
export function asCreateOnly(target: Target, bundle: BundleId): Target {
  const { wanted, name, policy } = target;
  const bare = wanted && { apiVersion: wanted.apiVersion, kind: wanted.kind, metadata: { ...name } };
  return {
    ...target,
    policy: { ...policy, isCreateOnly: true },
    marksForAdoption: bare && withOwnershipMarks(bare, bundle),
  };
}
