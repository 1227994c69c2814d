// The checks that only a release has.
import type { ReleaseTarget } from '../target.js';
import type { CheckResult } from './result.js';

/** Replaces the advice to run `vcsync rbac`, because the chart owns the syncer's roles. */
export const RELEASE_GRANT_REMEDY =
  'upgrade the release to restore its roles, and see its values rbac.extraRules, rbac.clusterWide and rbac.namespaceAdmin';

/** A Pod that is down is no fault of the config or of its permissions, so it gives a warning. */
export function checkRelease(release: ReleaseTarget | undefined): CheckResult[] {
  if (!release) return [];
  const { warnings, summary } = release;
  if (warnings.length === 0)
    return [{ subject: 'release', result: 'ok', message: `the Pods of ${summary.name} are ready` }];
  return warnings.map((message) => ({ subject: 'release', result: 'warning', message }));
}
