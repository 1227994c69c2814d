import { checkAll, type CheckScope } from '../../commands/check/check.js';
import type { CheckResult, CheckReport } from '../../commands/check/result.js';
import { openTarget, type TargetFlags } from '../../commands/target.js';
import { EXIT } from '../../runtime/exit-status.js';
import { badFlag } from '../../yaml/input-error.js';
import { setupOptionsOf, type Io } from '../io.js';
import { Progress } from '../progress.js';
import type { OutputFormat } from '../report-text.js';
import { colorsFor, jsonText, printable, type Colors } from '../terminal.js';

const COLOR_OF = { ok: 'green', warning: 'yellow', failed: 'red', skipped: 'dim' } as const;
const RESULT_WIDTH = 9;

function linesOf({ result, message, missing = [], remedy }: CheckResult, colors: Colors): string[] {
  const details = [...missing.map(printable), ...(remedy ? [`${colors.bold('remedy:')} ${printable(remedy)}`] : [])];
  return [
    colors[COLOR_OF[result]](result.padEnd(RESULT_WIDTH)) + printable(message),
    ...details.map((line) => ' '.repeat(RESULT_WIDTH + 2) + line),
  ];
}

function checksText({ checks }: CheckReport, colors: Colors): string {
  const lines = checks.flatMap((check, index) => [
    ...(check.tenant && check.tenant !== checks[index - 1]?.tenant ? ['', colors.bold(check.tenant)] : []),
    ...linesOf(check, colors),
  ]);
  const failedCount = checks.filter(({ result }) => result === 'failed').length;
  return [
    ...lines,
    '',
    failedCount === 0 ? 'No faults.' : `${failedCount} ${failedCount === 1 ? 'fault' : 'faults'}.`,
    '',
  ].join('\n');
}

export async function checkCommand(
  options: TargetFlags & { output?: OutputFormat } & CheckScope,
  [releaseName]: string[],
  io: Io,
): Promise<number> {
  if (releaseName !== undefined && (options.configOnly || options.previous !== undefined))
    throw badFlag(options.configOnly ? '--config-only' : '--previous', 'is only for -c FILE, not for a release');
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const checks = await new Progress(io, 'Checking').during(checkAll(target, options));
  const failure = checks.find(({ result }) => result === 'failed');
  const all: CheckReport = { ok: !failure, checks };
  io.stdout.write(options.output === 'json' ? jsonText(all) : checksText(all, colorsFor(io.stdout, io.env)));
  return !failure ? EXIT.done : failure.subject === 'config' ? EXIT.badInput : EXIT.failed;
}
