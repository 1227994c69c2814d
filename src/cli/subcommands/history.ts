import { describeSkippedHooks } from '../../bundle/hooks/skipped.js';
import { loadBundleRecord, type BundleFlags } from '../../commands/bundle-record.js';
import { openTarget } from '../../commands/target.js';
import { EXIT } from '../../runtime/exit-status.js';
import type { RunEntry } from '../../converge/record/runs.js';
import { setupOptionsOf, type Io } from '../io.js';
import type { OutputFormat } from '../report-text.js';
import { shortRevision } from '../revision-text.js';
import { jsonText, printable, printWarnings } from '../terminal.js';

function changeLines({ changed, count, changes = [] }: RunEntry): string[] {
  const lines = changes.map(({ object, action, strategy, fields }) => {
    const what = [action, strategy && `(${strategy})`, fields.join(', ')].filter(Boolean).join(' ');
    return `    ${object}: ${what}`;
  });
  // Runs that share an entry may have written one object several times, so their total says nothing about the list.
  const unlisted = count === 1 && lines.length > 0 ? changed - lines.length : 0;
  return unlisted > 0 ? [...lines, `    and ${unlisted} more`] : lines;
}

function linesOf(entry: RunEntry): string[] {
  const { number, at, result, reasons, revision, changed, count, cause, corrections, skippedHooks } = entry;
  const times = count > 1 ? ` ${count} times` : '';
  return [
    `#${number}  ${at}  ${result}${times}  ${reasons.join(', ')}  ${shortRevision(revision ?? '-')}  ${changed} changed`,
    ...(cause === undefined ? [] : [`    ${cause}`]),
    ...changeLines(entry),
    ...(skippedHooks ? [`    ${describeSkippedHooks(skippedHooks)}`] : []),
    ...(corrections ? [`    corrections: ${corrections.count}, the last at ${corrections.lastAt}`] : []),
    ...(corrections?.recent ?? []).map(({ object, action, fields, writer, count }) => {
      const what = [action, fields.join(', '), writer && `after ${writer}`].filter(Boolean).join(' ');
      return `      ${object}: ${what} (${count})`;
    }),
  ];
}

export async function historyCommand(
  options: BundleFlags & { output?: OutputFormat },
  [releaseName]: string[],
  io: Io,
): Promise<number> {
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const { bundle, record } = await loadBundleRecord(target, options.bundle);
  const history = record.state.runs?.history.slice(0, bundle.historyLimit) ?? [];
  const lines = history.length > 0 ? history.flatMap(linesOf) : [`The bundle ${bundle.name} has not run yet.`];
  io.stdout.write(options.output === 'json' ? jsonText(history) : `${lines.map(printable).join('\n')}\n`);
  printWarnings(io, target.release?.warnings);
  return EXIT.done;
}
