// Names the type of a key for a reader.
import * as z from 'zod';
import { durationSchema } from '../../src/config/duration.js';
import { code } from './markdown.js';
import { asSchema, type JsonSchema } from './schema-keys.js';

const DURATION_PATTERN = z.toJSONSchema(durationSchema, { io: 'input' }).anyOf?.[0]?.pattern;

export function typeName(schema: JsonSchema): string {
  return [...new Set(choicesOf(schema))].join(', ');
}

function choicesOf(schema: JsonSchema): string[] {
  if (schema.anyOf?.some(({ pattern }) => pattern === DURATION_PATTERN)) return ['duration'];
  if (schema.anyOf) return schema.anyOf.flatMap(choicesOf);
  const values = schema.const === undefined ? schema.enum : [schema.const];
  if (values) return values.map((value) => code(String(value)));
  return [schema.type ?? 'any'].flat().flatMap((type) => {
    if (type === 'null') return [];
    if (type === 'object') return ['map'];
    if (type !== 'array') return [type];
    const item = typeName(asSchema(schema.items) ?? {});
    return [item === 'string' || item === 'map' ? `list of ${item}s` : 'list'];
  });
}
