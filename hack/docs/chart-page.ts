// The generated parts of docs/reference/chart-values.md.
import { parse } from 'yaml';
import * as z from 'zod';
import { at, type Json } from '../../src/json/value.js';
import { chartValues } from '../chart-values.js';
import { fillKeyTables } from './key-tables.js';
import { yamlCode } from './markdown.js';
import { keysOf, type SchemaKey } from './schema-keys.js';

/** The keys inside the items of a list and inside `resources` are those of Kubernetes or of the config file. */
const NOT_LISTED = /\[]|\.resources\./;
/** The config file's page lists the keys of a tenant. These have another default or meaning in the chart. */
const LISTED_OF_TENANT = /^tenant\.(name|preset|limits|gateway(\..+)?)$/;

export function chartKeys(): SchemaKey[] {
  return keysOf(z.toJSONSchema(chartValues, { io: 'input' })).filter(
    ({ path }) => !NOT_LISTED.test(path) && (!path.startsWith('tenant.') || LISTED_OF_TENANT.test(path)),
  );
}

export function chartPage(page: string, valuesYaml: string): string {
  const defaults = parse(valuesYaml) as Json;
  const keys = chartKeys();
  const isGroup = (path: string): boolean => keys.some((key) => key.path.startsWith(`${path}.`));
  return fillKeyTables(page, keys, ({ path }) => (isGroup(path) ? '' : yamlCode(at(defaults, ...path.split('.')))));
}
