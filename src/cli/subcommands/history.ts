import { loadBundleRecord, type BundleFlags } from '../../commands/bundle-record.js';
import { EXIT } from '../../runtime/exit-status.js';
import type { RunEntry } from '../../converge/record/runs.js';
import type { Io } from '../io.js';
import type { Output } from '../report-text.js';
import { jsonText, printable } from '../terminal.js';

function linesOf({ number, at, result, reasons, revision, changed, count, cause, corrections }: RunEntry): string[] {
  const times = count > 1 ? ` ${count} times` : '';
  return [
    `#${number}  ${at}  ${result}${times}  ${reasons.join(', ')}  ${revision?.slice(0, 12) ?? '-'}  ${changed} changed`,
    ...(cause === undefined ? [] : [`    ${cause}`]),
    ...(corrections ? [`    corrections: ${corrections.count}, the last at ${corrections.lastAt}`] : []),
    ...(corrections?.recent ?? []).map(({ object, action, fields, writer, count }) => {
      const what = [action, fields.join(', '), writer && `after ${writer}`].filter(Boolean).join(' ');
      return `      ${object}: ${what} (${count})`;
    }),
  ];
}

export async function historyCommand(options: BundleFlags & { output?: Output }, io: Io): Promise<number> {
  const { bundle, record } = await loadBundleRecord(options, io);
  const history = record.state.runs?.history.slice(0, bundle.historyLimit) ?? [];
  const lines = history.length > 0 ? history.flatMap(linesOf) : [`The bundle ${bundle.name} has not run yet.`];
  io.stdout.write(options.output === 'json' ? jsonText(history) : `${lines.map(printable).join('\n')}\n`);
  return EXIT.done;
}
