import { describeSkippedHooks } from '../../bundle/hooks/skipped.js';
import { describeRecordedProblem } from '../../commands/recorded.js';
import { exitStatusOf, type BundleStatus, type TenantStatus } from '../../commands/status.js';
import { openTarget, type TargetFlags } from '../../commands/target.js';
import { statusOfTarget } from '../../commands/target-status.js';
import { keyOf } from '../../kube/object.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import type { OutputFormat } from '../report-text.js';
import { shortRevision } from '../revision-text.js';
import { alignedColumns, colorsFor, jsonText, printable, printError, printWarnings, type Colors } from '../terminal.js';

const HEADINGS = ['KIND', 'DIRECTION', 'IN SYNC', 'PENDING', 'BLOCKED', 'REFUSED'];

function bundleLine({ name, suspended, lastRun }: BundleStatus, colors: Colors): string {
  const lead = `  Bundle ${name}${suspended ? ' (suspended)' : ''}`;
  if (!lastRun) return `${lead} has not run yet.`;
  const { number, result, revision, at, lastAt = at, cause } = lastRun;
  const run = `run #${number} ${result} at ${lastAt}${revision === undefined ? '' : `, on ${shortRevision(revision)}`}`;
  const line = printable(`${lead}: ${run}${cause === undefined ? '' : `: ${cause}`}`);
  return result === 'succeeded' ? line : colors.red(line);
}

function driftLines({ lastRun, repairError }: BundleStatus, colors: Colors): string[] {
  const { count = 0, lastAt = '', recent = [] } = lastRun?.corrections ?? {};
  const objects = recent.map(({ object }) => object).join(', ');
  return [
    ...(count > 0 ? [printable(`    Corrections of drift: ${count}, the last at ${lastAt}: ${objects}`)] : []),
    ...(repairError === undefined ? [] : [colors.red(printable(`    Drift is not repaired: ${repairError}`))]),
  ];
}

function hookLines({ lastRun }: BundleStatus): string[] {
  return lastRun?.skippedHooks ? [printable(`    It ${describeSkippedHooks(lastRun.skippedHooks)}`)] : [];
}

function tableLines({ kinds }: TenantStatus): string[] {
  const rows = kinds.map(({ kind, direction, bundle, inSync, pending, blocked, refused }) =>
    [kind, bundle ? `bundle ${bundle}` : direction, inSync, pending, blocked, refused].map((cell) =>
      printable(String(cell)),
    ),
  );
  return alignedColumns([HEADINGS, ...rows]).map((line) => `  ${line}`);
}

/** Counts what the table does not show. */
function summaryLines({ health, notMirrored }: TenantStatus): string[] {
  const counts = Object.entries({
    unhealthy: health.filter(({ state }) => state === 'unhealthy').length,
    'not ready': health.filter(({ state }) => state === 'notReady').length,
    'not mirrored': notMirrored.length,
  }).flatMap(([label, count]) => (count > 0 ? `${count} ${label}` : []));
  return counts.length > 0 ? [`  ${counts.join(', ')}.`] : [];
}

/** One line for each thing that is to be said about an object. */
function objectLines({ kinds, health, notMirrored }: TenantStatus, colors: Colors): string[] {
  const labels = {
    inSync: colors.cyan('note'),
    pending: colors.yellow('pending'),
    blocked: colors.red('blocked'),
    refused: colors.red('refused'),
    notMirrored: colors.yellow('not mirrored'),
    unhealthy: colors.red('unhealthy'),
    notReady: colors.yellow('not ready'),
  };
  return [
    ...kinds.flatMap(({ kind, objects }) => objects.map((object) => ({ ...object, kind }))),
    ...notMirrored.map((object) => ({ ...object, state: 'notMirrored' as const })),
    ...health.filter(({ state }) => state === 'unhealthy'),
    ...health.filter(({ state }) => state === 'notReady'),
  ].map(({ state, kind, reason, ...name }) => `  ${labels[state]} ${printable(`${kind} ${keyOf(name)}: ${reason}`)}`);
}

function tenantText(tenant: TenantStatus, colors: Colors, isUnknown: boolean): string {
  const { name, brake, kinds, bundles, recorded } = tenant;
  const recordedLines = (recorded ?? []).map((one) => `  ${printable(describeRecordedProblem(one))}`);
  const details = [...objectLines(tenant, colors), ...recordedLines];
  const lines = [
    ...(brake ? [colors.red(`  The brake is set: ${printable(brake)}`)] : []),
    ...bundles.flatMap((bundle) => [bundleLine(bundle, colors), ...hookLines(bundle), ...driftLines(bundle, colors)]),
    ...(kinds.length > 0 ? tableLines(tenant) : []),
    ...(kinds.length + bundles.length === 0 && !recorded
      ? [isUnknown ? '  Its state is unknown.' : '  Nothing to sync.']
      : []),
    ...(kinds.length === 0 && recorded?.length === 0 ? ['  The syncer has recorded no problem with any object.'] : []),
    ...summaryLines(tenant),
    ...(details.length > 0 ? ['', ...details] : []),
  ];
  return [colors.bold(name), ...lines, ''].join('\n');
}

export async function statusCommand(
  options: TargetFlags & { output?: OutputFormat },
  [releaseName]: string[],
  io: Io,
): Promise<number> {
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const progress = new Progress(io, 'Comparing');
  const status = await progress.during(statusOfTarget(target, progress.onEntry));
  const isUnknown = status.release !== undefined && status.errors.length > 0;
  const colors = colorsFor(io.stdout, io.env);
  io.stdout.write(
    options.output === 'json'
      ? jsonText(status)
      : status.tenants.map((tenant) => tenantText(tenant, colors, isUnknown)).join('\n'),
  );
  printWarnings(io, status.warnings);
  for (const error of status.errors) printError(io, error);
  return exitStatusOf(status);
}
