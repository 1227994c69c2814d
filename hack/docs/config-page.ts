// The generated parts of docs/reference/config.md.
import * as z from 'zod';
import { configSchema } from '../../src/config/schema.js';
import { fillKeyTables } from './key-tables.js';
import { yamlCode } from './markdown.js';
import { keysOf, type SchemaKey } from './schema-keys.js';

/** The keys inside a label selector are those of Kubernetes, and a tenant's `host` repeats the top-level one. */
const NOT_LISTED = /\.selector\.|^tenants\[]\.host\./;

export function configKeys(): SchemaKey[] {
  return keysOf(z.toJSONSchema(configSchema, { io: 'input' }));
}

function defaultOf({ schema, isRequired }: SchemaKey): string {
  if (isRequired) return 'required';
  // A list or a map defaults to an empty one, which the page says once.
  return typeof schema.default === 'object' ? '' : yamlCode(schema.default);
}

export function configPage(page: string): string {
  const keys = configKeys().filter(({ path }) => !NOT_LISTED.test(path));
  return fillKeyTables(page, keys, defaultOf);
}
