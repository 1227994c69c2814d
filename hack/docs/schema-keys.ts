// Lists the keys of a JSON Schema.
import type * as z from 'zod';

export type JsonSchema = z.core.JSONSchema.JSONSchema;

export interface SchemaKey {
  /** Such as `tenants[].toHost.*.prune`, where `[]` is an item of a list and `*` is a name that the user chooses. */
  readonly path: string;
  readonly schema: JsonSchema;
  readonly isRequired: boolean;
}

/** Returns undefined for the schemas `true` and `false`, and for a tuple. */
export function asSchema(value: JsonSchema | boolean | unknown[] | undefined): JsonSchema | undefined {
  return typeof value === 'object' && !Array.isArray(value) ? value : undefined;
}

/** Returns every key at every depth, each before the keys inside it. */
export function keysOf(schema: JsonSchema | undefined, parent = ''): SchemaKey[] {
  if (!schema) return [];
  const named = Object.entries(schema.properties ?? {}).flatMap(([name, value]) => {
    const key = {
      path: parent ? `${parent}.${name}` : name,
      schema: asSchema(value) ?? {},
      isRequired: schema.required?.includes(name) ?? false,
    };
    return [key, ...keysOf(key.schema, key.path)];
  });
  return [
    ...named,
    ...keysOf(asSchema(schema.items), `${parent}[]`),
    ...keysOf(asSchema(schema.additionalProperties), `${parent}.*`),
    ...(schema.anyOf ?? []).flatMap((choice) => keysOf(choice, parent)),
  ];
}
