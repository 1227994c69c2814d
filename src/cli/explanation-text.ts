import type { ExplainedField, ExplainedReference, Explanation } from '../commands/explain/schema.js';
import { MASK } from '../converge/redact.js';
import { stringifyJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import { keyOf } from '../kube/object.js';
import { alignedColumns, printable, type Colors } from './terminal.js';

type Color = 'green' | 'yellow' | 'red' | 'cyan';
type State = Explanation['state'] | NonNullable<Explanation['health']>['state'];

const MAX_VALUE_LENGTH = 100;

const STATES: Record<State, [label: string, color: Color]> = {
  inSync: ['in sync', 'green'],
  pending: ['pending', 'yellow'],
  blocked: ['blocked', 'red'],
  refused: ['refused', 'red'],
  notMirrored: ['not mirrored', 'yellow'],
  notSelected: ['not selected', 'yellow'],
  notReferenced: ['not referenced', 'cyan'],
  noCopy: ['needs no copy', 'cyan'],
  notFound: ['not found', 'red'],
  unknown: ['unknown', 'yellow'],
  healthy: ['healthy', 'green'],
  notReady: ['not ready', 'yellow'],
  unhealthy: ['unhealthy', 'red'],
};

const HANDLING_COLORS: Record<ExplainedField['handling'], Color> = {
  refused: 'red',
  blocked: 'red',
  dropped: 'yellow',
  translated: 'cyan',
  added: 'green',
};

const REFERENCE_STATES: Record<ExplainedReference['state'], [label: string, color: Color]> = {
  mirrored: ['mirrored', 'green'],
  pending: ['has no copy yet', 'yellow'],
  stopped: ['is refused or blocked', 'red'],
  missing: ['does not exist, or is not selected', 'red'],
  notMirrored: ['its kind is not mirrored', 'yellow'],
};

function stateText({ state, reason }: { state: State; reason?: string | undefined }, colors: Colors): string {
  const [label, color] = STATES[state];
  return colors[color](label) + (reason === undefined ? '' : `: ${printable(reason)}`);
}

function valueText(value: unknown): string {
  const text = value === MASK ? MASK : stringifyJson(value as Json);
  return text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text;
}

function fieldText(field: string, values: readonly unknown[]): string {
  return printable(values.length > 0 ? `${field}: ${values.map(valueText).join(' → ')}` : field);
}

/** Fields that have the same reason are listed together, under that reason. */
function fieldLines(fields: readonly ExplainedField[], colors: Colors): string[] {
  return [...new Set(fields.map(({ reason }) => reason))].flatMap((reason) => [
    `${printable(reason)}:`,
    ...fields
      .filter((one) => one.reason === reason)
      .map(({ handling, field, from, to }) => {
        const values = [from, to].filter((value) => value !== undefined);
        return `  ${colors[HANDLING_COLORS[handling]](handling.padEnd(10))}  ${fieldText(field, values)}`;
      }),
  ]);
}

function summaryRows(explanation: Explanation, colors: Colors): string[][] {
  const { state, reason, copy, source, health, bundle, brake, waitsFor, notes, fields } = explanation;
  // The list of fields gives such a reason field by field.
  const stopped = fields.filter(({ handling }) => handling === state);
  const isInFields = stopped.length > 0 && stopped.every((one) => reason?.includes(one.reason));
  const origin = source?.cluster === 'host' ? 'imported from the host' : 'vcsync made this object for it';
  const rows = (label: string, texts: readonly (string | undefined)[]): string[][] =>
    texts.flatMap((text) => (text === undefined ? [] : [[label, printable(text)]]));
  return [
    ['State:', stateText({ state, reason: isInFields ? 'see the fields below' : reason }, colors)],
    ...rows('Copy:', [copy && (copy.exists ? `${keyOf(copy)} on the host` : `none; it would be ${keyOf(copy)}`)]),
    ...rows('Source:', [source && `${source.kind} ${keyOf(source)} (${origin})`]),
    ...rows('Bundle:', [bundle]),
    ...(health ? [['Health:', stateText(health, colors)]] : []),
    ...rows('Waiting:', waitsFor),
    ...rows('Brake:', [brake]),
    ...rows('Note:', notes),
  ];
}

export function explanationText(explanation: Explanation, colors: Colors): string {
  const { kind, tenant, fields, differences, references, companions } = explanation;
  const sections = {
    'Differences from the live copy': differences.map(({ field, before = null, after = null }) =>
      fieldText(field, [before, after]),
    ),
    'Refers to': alignedColumns(
      references.map((one) => {
        const [label, color] = REFERENCE_STATES[one.state];
        return [printable(`${one.kind} ${keyOf(one)}`), colors[color](label)];
      }),
    ),
    'Made for it': alignedColumns(
      companions.map((one) => [printable(`${one.kind} ${keyOf(one)}`), stateText(one, colors)]),
    ),
    Fields: fieldLines(fields, colors),
  };
  const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);
  return [
    colors.bold(printable(`${kind} ${keyOf(explanation)} (${tenant})`)),
    ...indented(alignedColumns(summaryRows(explanation, colors))),
    ...Object.entries(sections).flatMap(([heading, lines]) =>
      lines.length > 0 ? ['', colors.bold(heading), ...indented(lines)] : [],
    ),
    '',
  ].join('\n');
}
