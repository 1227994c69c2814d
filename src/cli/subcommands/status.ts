import { bundleStatuses } from '../../commands/bundle-record.js';
import { convergeOnce } from '../../commands/once.js';
import { setUp } from '../../runtime/setup/setup.js';
import { exitStatusOf, statusOf, type BundleStatus, type Status } from '../../commands/status.js';
import { keyOf } from '../../kube/object.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import type { Output } from '../report-text.js';
import { colorsFor, complain, jsonText, printable, type Colors } from '../terminal.js';

const HEADINGS = ['KIND', 'DIRECTION', 'IN SYNC', 'PENDING', 'BLOCKED', 'REFUSED'];

function bundleLine({ name, suspended, lastRun }: BundleStatus, colors: Colors): string {
  const lead = `  Bundle ${name}${suspended ? ' (suspended)' : ''}`;
  if (!lastRun) return `${lead} has not run yet.`;
  const { number, result, revision, at, lastAt = at, cause } = lastRun;
  const run = `run #${number} ${result} at ${lastAt}${revision === undefined ? '' : `, on ${revision.slice(0, 12)}`}`;
  const line = printable(`${lead}: ${run}${cause === undefined ? '' : `: ${cause}`}`);
  return result === 'succeeded' ? line : colors.red(line);
}

function tenantText({ name, brake, kinds, bundles }: Status['tenants'][number], colors: Colors): string {
  const rows = [
    HEADINGS,
    ...kinds.map((one) =>
      [
        one.kind,
        one.bundle ? `bundle ${one.bundle}` : one.direction,
        one.inSync,
        one.pending,
        one.blocked,
        one.refused,
      ].map((cell) => printable(String(cell))),
    ),
  ];
  const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const table = rows.map((row) =>
    `  ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ')}`.trimEnd(),
  );
  const paint = { inSync: colors.cyan, pending: colors.yellow, blocked: colors.red, refused: colors.red };
  const details = kinds.flatMap(({ kind, objects }) =>
    objects.map(
      ({ state, reason, ...object }) =>
        `  ${paint[state](state === 'inSync' ? 'note' : state)} ${printable(`${kind} ${keyOf(object)}: ${reason}`)}`,
    ),
  );
  const lines = [
    ...(brake ? [colors.red(`  The brake is set: ${printable(brake)}`)] : []),
    ...bundles.map((bundle) => bundleLine(bundle, colors)),
    ...(kinds.length > 0 ? table : []),
    ...(kinds.length + bundles.length === 0 ? ['  Nothing to sync.'] : []),
    ...(details.length > 0 ? ['', ...details] : []),
  ];
  return [colors.bold(name), ...lines, ''].join('\n');
}

export async function statusCommand(
  options: { config: string; tenant?: string; output?: Output },
  io: Io,
): Promise<number> {
  const setup = await setUp(options.config, setupOptionsOf(io, options));
  const progress = new Progress(io, 'Comparing');
  const { report, mirrors } = await progress.during(
    convergeOnce(setup, { mode: 'plan', onEntry: progress.onEntry, env: io.env, signal: io.signal }),
  );
  const tenants = setup.tenants.map(async (one, index) => ({
    name: one.tenant.name,
    brake: mirrors[index]?.brake.cause,
    bundles: await bundleStatuses(one, (message) => report.errors.add(message)),
  }));
  const status = statusOf(report, await Promise.all(tenants));
  const colors = colorsFor(io.stdout, io.env);
  io.stdout.write(
    options.output === 'json'
      ? jsonText(status)
      : status.tenants.map((tenant) => tenantText(tenant, colors)).join('\n'),
  );
  for (const warning of status.warnings) complain(io, `warning: ${warning}`);
  for (const error of status.errors) complain(io, error);
  return exitStatusOf(status);
}
