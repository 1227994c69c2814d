// Fills the tables of a page that lists keys.
import { code, escaped, table } from './markdown.js';
import { fillParts, partNames } from './markers.js';
import type { SchemaKey } from './schema-keys.js';
import { typeName } from './type-name.js';

const TOP_LEVEL = 'top-level';

/**
 * Each marker names a path. A key goes into the table of its nearest ancestor that has one, or else into the table
 * `top-level`. So a new key is listed without a change to the page.
 */
export function fillKeyTables(page: string, keys: readonly SchemaKey[], defaultOf: (key: SchemaKey) => string): string {
  const longestFirst = partNames(page).sort((a, b) => b.length - a.length);
  const tableOf = ({ path }: SchemaKey): string =>
    longestFirst.find((name) => path.startsWith(`${name}.`)) ?? TOP_LEVEL;
  if (!longestFirst.includes(TOP_LEVEL) && keys.some((key) => tableOf(key) === TOP_LEVEL))
    throw new Error(`the page has no marker for "${TOP_LEVEL}"; add one`);
  return fillParts(page, (name) => {
    const rows = keys
      .filter((key) => tableOf(key) === name)
      .map((key) => [
        code(name === TOP_LEVEL ? key.path : key.path.slice(name.length + 1)),
        typeName(key.schema),
        defaultOf(key),
        escaped(key.schema.description ?? ''),
      ]);
    if (rows.length === 0) throw new Error(`the schema has no keys under "${name}"; correct or remove that marker`);
    return table(['Key', 'Type', 'Default', 'Description'], rows);
  });
}
