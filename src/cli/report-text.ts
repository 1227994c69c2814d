import { actionOf, isUnchanged, notesOf, reasonOf, type ReportedAction, type Report } from '../runtime/report.js';
import type { FieldDifference } from '../compare/values.js';
import type { ObjectOutcome } from '../converge/observer.js';
import { MASK } from '../converge/redact.js';
import { formatPath } from '../json/path.js';
import { stringifyJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import { keyOf } from '../kube/object.js';
import type { Io } from './io.js';
import { shownFields } from './shown-fields.js';
import { colorsFor, jsonText, printable, printError, printWarnings, type Colors } from './terminal.js';

export type OutputFormat = 'text' | 'json';

const MAX_VALUE_LENGTH = 200;
const MAX_SHOWN_FIELDS = 40;

const STYLES: Record<
  ReportedAction,
  { sign: string; color: 'green' | 'yellow' | 'magenta' | 'red'; planned: string; done: string }
> = {
  create: { sign: '+', color: 'green', planned: 'to create', done: 'created' },
  adopt: { sign: '~', color: 'yellow', planned: 'to adopt', done: 'adopted' },
  patch: { sign: '~', color: 'yellow', planned: 'to patch', done: 'patched' },
  replace: { sign: '±', color: 'magenta', planned: 'to replace', done: 'replaced' },
  delete: { sign: '-', color: 'red', planned: 'to delete', done: 'deleted' },
  blocked: { sign: '!', color: 'red', planned: 'blocked', done: 'blocked' },
  refused: { sign: '!', color: 'red', planned: 'refused', done: 'refused' },
  failed: { sign: '!', color: 'red', planned: 'failed', done: 'failed' },
};

export function titleOf({ tenant, bundle, kind, source, target }: ObjectOutcome): string {
  const place =
    source.file === undefined ? undefined : [source.file, source.line].filter((part) => part !== undefined).join(':');
  const where = [tenant, tenant && bundle, place].filter((part) => part !== undefined).join(', ');
  return printable(
    `${kind} ${keyOf(source)}${keyOf(source) === keyOf(target) ? '' : ` → ${keyOf(target)}`}${where && ` (${where})`}`,
  );
}

/** Returns both values as text. Long values are shortened to the part where they begin to differ. */
function shownValues({ before, after }: FieldDifference): (string | undefined)[] {
  const textOf = (value: Json | undefined): string | undefined =>
    value === undefined ? undefined : value === MASK ? MASK : stringifyJson(value);
  const texts = [textOf(before), textOf(after)];
  const [a = '', b = ''] = texts;
  let same = 0;
  while (same < a.length && a[same] === b[same]) same++;
  const start = same > MAX_VALUE_LENGTH / 2 && a !== b ? same - MAX_VALUE_LENGTH / 4 : 0;
  return texts.map(
    (text) =>
      text &&
      `${start > 0 ? '…' : ''}${text.slice(start, start + MAX_VALUE_LENGTH)}${text.length > start + MAX_VALUE_LENGTH ? '…' : ''}`,
  );
}

function fieldLines(changed: readonly FieldDifference[], colors: Colors): string[] {
  const differences = shownFields(changed, ({ path }) => formatPath(path));
  const lines = differences.slice(0, MAX_SHOWN_FIELDS).flatMap((difference) => {
    const [before, after] = shownValues(difference);
    const line = (sign: string, value: string): string => printable(`${sign} ${formatPath(difference.path)}: ${value}`);
    return [
      ...(before === undefined ? [] : [colors.red(line('-', before))]),
      ...(after === undefined ? [] : [colors.green(line('+', after))]),
    ];
  });
  const more = differences.length - MAX_SHOWN_FIELDS;
  return more > 0 ? [...lines, `… and ${more} more fields`] : lines;
}

function entryLines(entry: ObjectOutcome, isPlan: boolean, colors: Colors): string[] {
  const action = actionOf(entry);
  const { change, differences } = entry.outcome;
  const notes = notesOf(entry).map(({ message }) => `${colors.cyan('note:')} ${printable(message)}`);
  if (!action)
    return notes.length > 0 ? [colors.cyan(`· ${titleOf(entry)}`), ...notes.map((line) => `    ${line}`)] : [];
  const { sign, color } = STYLES[action];
  const isPlain = (action === 'create' || action === 'delete') && entry.outcome.waiting === undefined;
  const details = [
    ...(isPlain ? [] : [printable(reasonOf(entry))]),
    ...(isPlan
      ? fieldLines(differences, colors)
      : action === 'patch' && change?.fields.length
        ? [printable(shownFields(change.fields, (field) => field).join(', '))]
        : []),
    ...(change?.consequences ?? []).map((consequence) => `${colors.bold('then:')} ${printable(consequence)}`),
    ...notes,
  ];
  const verb = action === 'replace' ? `replace (${change?.strategy ?? ''})` : action;
  return [
    `${colors[color](`${sign} ${verb}`)} ${colors.bold(titleOf(entry))}`,
    ...details.map((line) => `    ${line}`),
  ];
}

function reportText(report: Report, isPlan: boolean, colors: Colors): string {
  const { entries } = report;
  const actions = entries.map(actionOf);
  const count = (action: string): number => actions.filter((one) => one === action).length;
  const counts = Object.entries(STYLES).flatMap(([action, { planned, done }]) =>
    count(action) > 0 ? [`${count(action)} ${isPlan ? planned : done}`] : [],
  );
  const lines = entries.flatMap((entry) => entryLines(entry, isPlan, colors));
  const others = Object.entries({
    stuck: entries.filter((entry) => !actionOf(entry) && entry.outcome.stalled).length,
    'not mirrored': entries.filter(({ outcome }) => outcome.notMirrored).length,
  }).flatMap(([label, number]) => (number > 0 ? [`${number} ${label}`] : []));
  const summary =
    [...counts, ...others, `${entries.filter(isUnchanged).length} unchanged`].join(', ') +
    (report.errors.size > 0 ? '; errors left some work undone' : '');
  return [...lines, ...(lines.length > 0 ? [''] : []), `${isPlan ? 'Plan: ' : ''}${summary}.`, ''].join('\n');
}

/** The result goes to stdout. Errors and warnings go to stderr, whatever the format. */
export function printReport(
  report: Report,
  options: { isPlan: boolean; output?: OutputFormat | undefined },
  io: Io,
): void {
  if (options.output === 'json') io.stdout.write(jsonText(report.toJson()));
  else if (report.entries.length > 0 || report.errors.size === 0)
    io.stdout.write(reportText(report, options.isPlan, colorsFor(io.stdout, io.env)));
  printWarnings(io, [...report.warnings]);
  for (const error of report.errors) printError(io, error);
}
