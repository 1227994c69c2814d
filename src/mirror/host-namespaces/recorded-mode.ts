// Copies are found by their names, so a change of `hostNamespaces.pattern` would leave every one of them behind.
import type { TenantConfig } from '../../config/schema.js';
import type { ConvergeContext } from '../../converge/context.js';
import type { RecordState } from '../../converge/record/record.js';

const describeMode = (pattern: string | undefined): string =>
  pattern === undefined ? 'no hostNamespaces' : `hostNamespaces.pattern ${pattern}`;

/** Throws if the tenant has run with another pattern. A record that names no pattern is from a tenant without one. */
export function requireRecordedMode(tenant: TenantConfig, { identity, hostNamespaces }: RecordState): void {
  const [before, now] = [hostNamespaces?.pattern, tenant.hostNamespaces?.pattern];
  if (before === now || (identity === undefined && before === undefined)) return;
  throw new Error(
    `the tenant ${tenant.name} was started with ${describeMode(before)}, and the config now has ${describeMode(now)}; ` +
      'its Pods and volumes cannot move to other host namespaces, so nothing is changed; restore the earlier setting, ' +
      'or run vcsync teardown with the earlier setting first',
  );
}

/** Call this when the record has been loaded, and before the cluster's identity is recorded. */
export async function recordMode(tenant: TenantConfig, { record, mode }: ConvergeContext): Promise<void> {
  requireRecordedMode(tenant, record.state);
  const pattern = tenant.hostNamespaces?.pattern;
  if (pattern === undefined || mode === 'plan' || record.state.hostNamespaces) return;
  await record.update((draft) => {
    requireRecordedMode(tenant, draft);
    draft.hostNamespaces = { version: 1, pattern };
  });
}
