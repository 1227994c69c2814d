// Turns each step of each row into a case with an object of its own, so that one sync covers all of them.
import { EDITS, METADATA_ROWS, type Fields, type KindEdits, type Row } from './edits.js';

export interface Case {
  title: string;
  name: string;
  kind: KindEdits;
  row: Row;
  /** The object before the edit, without a name. */
  start: any;
  edit: Fields;
}

export const valueAt = (object: any, field: string): any => field.split('.').reduce((one, key) => one?.[key], object);

export function withFields(object: any, fields: Fields): any {
  const next = structuredClone(object);
  for (const [field, value] of Object.entries(fields)) {
    const keys = field.split('.');
    const last = keys.pop()!;
    keys.reduce((parent, key) => (parent[key] ??= {}), next)[last] = structuredClone(value);
  }
  return JSON.parse(JSON.stringify(next));
}

/** An edit of the labels keeps those of the kind's base object, without which the source may not be mirrored. */
function withBaseLabels(fields: Fields, { base }: KindEdits): Fields {
  const labels = valueAt(base, 'metadata.labels');
  return labels && 'metadata.labels' in fields
    ? { ...fields, 'metadata.labels': { ...labels, ...(fields['metadata.labels'] as object) } }
    : fields;
}

/** The low node ports and addresses are the ones that an API server allocates last. */
const next = { port: 30_000, address: 20 };

/** Gives a case its own node ports and cluster IPs. */
function withOwnAllocations(states: Fields[]): Fields[] {
  const given = new Map<unknown, unknown>();
  const fresh = (value: unknown): unknown => {
    if (typeof value === 'number' && value >= 30_000 && value < 30_010) return next.port++;
    const prefix = typeof value === 'string' && /^(10\.96\.0\.|fd00:10:96::)\d+$/.exec(value)?.[1];
    return prefix ? `${prefix}${next.address++}` : value;
  };
  const replace = (value: any): any => {
    if (Array.isArray(value)) return value.map(replace);
    if (typeof value === 'object')
      return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, replace(child)]));
    if (!given.has(value)) given.set(value, fresh(value));
    return given.get(value);
  };
  return replace(states);
}

function casesOf(kind: KindEdits, row: Row): Omit<Case, 'name'>[] {
  return row.states.slice(1).map((after, i) => {
    const states = [{ ...row.given, ...row.states[i] }, after].map((fields) => withBaseLabels(fields, kind));
    const [before, edit] = withOwnAllocations(states) as [Fields, Fields];
    const title = `${kind.base.kind} ${row.field}${row.variant ? ` (${row.variant})` : ''}, edit ${i + 1}`;
    return { title, kind, row, start: withFields(kind.base, before), edit };
  });
}

export const CASES: Case[] = EDITS.flatMap((kind) =>
  [...kind.rows, ...METADATA_ROWS].flatMap((row) => casesOf(kind, row)),
).map((one, i) => ({ ...one, name: `case-${i}` }));
