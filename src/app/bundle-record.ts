import { bundleRecord } from '../bundle/history.js';
import type { BundleConfig } from '../config/bundle-schema.js';
import { InputError } from '../config/input-error.js';
import type { RecordStore } from '../converge/record-store.js';
import { setUp, type SetupOptions } from './setup.js';

export interface BundleChoice {
  readonly config: string;
  readonly tenant: string;
  readonly bundle: string;
}

/** Loads the record of the bundle that a command names. It asks the host only. */
export async function loadBundleRecord(
  choice: BundleChoice,
  { env, signal }: SetupOptions,
): Promise<{ bundle: BundleConfig; record: RecordStore }> {
  const [setup] = (await setUp(choice.config, { env, signal, tenant: choice.tenant })).tenants;
  const bundles = setup?.tenant.bundles ?? [];
  const bundle = bundles.find(({ name }) => name === choice.bundle);
  if (!setup || !bundle) {
    const known = bundles.map(({ name }) => name).join(', ') || 'none';
    const message = `the tenant ${choice.tenant} has no bundle ${JSON.stringify(choice.bundle)}; it has ${known}`;
    throw new InputError([{ position: { file: choice.config }, message }]);
  }
  const record = bundleRecord(setup.host.site.cluster, setup.tenant, bundle);
  await record.load();
  return { bundle, record };
}
