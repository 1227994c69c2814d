import { bundleRecord } from '../bundle/controller/history.js';
import type { BundleConfig } from '../config/bundle-schema.js';
import { InputError } from '../yaml/input-error.js';
import type { RecordStore } from '../converge/record/store.js';
import { explainError } from '../kube/errors.js';
import { checkConfig, type TenantSetup } from '../runtime/setup/setup.js';
import type { BundleStatus } from './status.js';
import { optionsAsCaller, requiredTenant, type Target, type TargetFlags } from './target.js';

export interface BundleFlags extends TargetFlags {
  readonly bundle: string;
}

/** Loads the record of the bundle that a command names. It contacts only the host. */
export async function loadBundleRecord(
  target: Target,
  bundleName: string,
): Promise<{ bundle: BundleConfig; record: RecordStore }> {
  const tenant = requiredTenant(target);
  const [setup] = (await checkConfig(target.origin, optionsAsCaller(target))).tenants;
  const bundles = setup?.tenant.bundles ?? [];
  const bundle = bundles.find(({ name }) => name === bundleName);
  if (!setup || !bundle) {
    const known = bundles.map(({ name }) => name).join(', ') || 'none';
    const message = `the tenant ${tenant} has no bundle ${JSON.stringify(bundleName)}; it has ${known}`;
    throw new InputError([{ position: { file: target.origin }, message }]);
  }
  const record = bundleRecord((await setup.host()).client.cluster, setup.tenant, bundle);
  await record.load();
  return { bundle, record };
}

/**
 * Reads each bundle's last run from its record. A plan alone cannot show that a run timed out, or that the running
 * syncer lacks a credential.
 */
export async function bundleStatuses(
  { tenant, host }: TenantSetup,
  onError: (message: string) => void,
): Promise<BundleStatus[]> {
  const statuses = tenant.bundles.map(async (bundle) => {
    const record = bundleRecord(host.client.cluster, tenant, bundle);
    await record
      .load()
      .catch((error: unknown) => onError(`${tenant.name}: bundle ${bundle.name}: ${explainError(error)}`));
    const { history = [], repairError } = record.state.runs ?? {};
    return { name: bundle.name, suspended: bundle.suspend, lastRun: history[0], repairError };
  });
  return Promise.all(statuses);
}
