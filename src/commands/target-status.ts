import type { TenantRecord } from '../release/inspect/records.js';
import { Report } from '../runtime/report.js';
import { setUp } from '../runtime/setup/setup.js';
import { bundleStatuses } from './bundle-record.js';
import { convergeOnce, type PassOptions } from './once.js';
import { recordedProblemsOf } from './recorded.js';
import { statusOf, type BundleStatus, type Status } from './status.js';
import { comparisonWarnings, type ReleaseTarget, type Target } from './target.js';

function recordedBundles(records: readonly TenantRecord[]): BundleStatus[] {
  return records.flatMap(({ bundle, state: { runs } }) => {
    if (!bundle) return [];
    const { name, suspend = false } = bundle;
    return { name, suspended: suspend, lastRun: runs?.history[0], repairError: runs?.repairError };
  });
}

/** The status of a release whose clusters cannot be compared, from its records on the host alone. */
async function recordedStatus(release: ReleaseTarget, outage: string): Promise<Status> {
  const { tenant: name, summary, warnings } = release;
  const { records, errors } = await release.readRecords();
  const tenant = {
    name,
    brake: summary.brake,
    bundles: recordedBundles(records ?? []),
    recorded: records && recordedProblemsOf(records),
  };
  return {
    ...statusOf(new Report(), [tenant]),
    release: summary,
    warnings: [...warnings],
    errors: [`nothing was compared, so this is only what the syncer has recorded: ${outage}`, ...errors],
  };
}

export async function statusOfTarget(target: Target, onEntry: PassOptions['onEntry']): Promise<Status> {
  const { origin, options, release } = target;
  const outage = await release?.findOutage();
  if (release && outage !== undefined) return recordedStatus(release, outage);

  const { env, signal } = options;
  const skippedBundles = release?.skippedBundles;
  const setup = await setUp(origin, options);
  const { report, mirrors } = await convergeOnce(setup, { mode: 'plan', skippedBundles, onEntry, env, signal });
  const { records, errors = [] } = (skippedBundles?.size ? await release?.readRecords() : undefined) ?? {};
  for (const error of errors) report.errors.add(error);
  const tenants = setup.tenants.map(async (one, index) => ({
    name: one.tenant.name,
    brake: mirrors[index]?.brake.cause,
    bundles: await bundleStatuses(one, (message) => report.errors.add(message)),
    recorded: records && recordedProblemsOf(records.filter(({ bundle }) => bundle && skippedBundles?.has(bundle.name))),
  }));
  const status = statusOf(report, await Promise.all(tenants));
  if (!release) return status;
  return { ...status, release: release.summary, warnings: [...comparisonWarnings(release), ...status.warnings] };
}
