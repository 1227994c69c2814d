import { convergeOnce } from '../../commands/once.js';
import { describeRecordedProblem, recordedProblemsOf } from '../../commands/recorded.js';
import {
  comparisonWarnings,
  openTarget,
  type ReleaseTarget,
  type Target,
  type TargetFlags,
} from '../../commands/target.js';
import { Report } from '../../runtime/report.js';
import { setUp } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import { printReport, type OutputFormat } from '../report-text.js';

type Mode = 'sync' | 'plan';

export interface SyncOptions extends TargetFlags {
  readonly output?: OutputFormat;
  readonly retry?: boolean;
  readonly exitCode?: boolean;
}

/** The report for when no plan can be made. It has the cause, and the problems that the syncer has recorded. */
async function outageReport(release: ReleaseTarget, outage: string): Promise<Report> {
  const { brake } = release.summary;
  const { records = [], errors } = await release.readRecords();
  const report = new Report();
  const warnings = [
    ...release.warnings,
    ...(brake === undefined ? [] : [`the brake is set: ${brake}`]),
    ...recordedProblemsOf(records).map(describeRecordedProblem),
  ];
  for (const warning of warnings) report.warnings.add(warning);
  for (const error of [`nothing was planned: ${outage}`, ...errors]) report.errors.add(error);
  return report;
}

async function passReport(mode: Mode, target: Target, options: SyncOptions, io: Io): Promise<Report> {
  const { release } = target;
  const outage = await release?.findOutage();
  if (release && outage !== undefined) return outageReport(release, outage);
  const setup = await setUp(target.origin, target.options);
  const progress = new Progress(io, mode === 'plan' ? 'Planning' : 'Syncing');
  const { report } = await progress.during(
    convergeOnce(setup, {
      mode,
      retryRefused: options.retry,
      skippedBundles: release?.skippedBundles,
      onEntry: progress.onEntry,
      env: io.env,
      signal: io.signal,
    }),
  );
  for (const warning of release ? comparisonWarnings(release) : []) report.warnings.add(warning);
  return report;
}

/** Runs `sync` or `plan`. A plan is the same pass, but it executes nothing. Only a plan takes a release. */
export async function syncCommand(mode: Mode, options: SyncOptions, [releaseName]: string[], io: Io): Promise<number> {
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const report = await passReport(mode, target, options, io);
  printReport(report, { isPlan: mode === 'plan', output: options.output }, io);
  return report.exitStatus(options.exitCode);
}
