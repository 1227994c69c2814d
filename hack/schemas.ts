// Writes config/schemas/ and the chart's values.schema.json. A test fails when they are out of date.
import { writeFileSync } from 'node:fs';
import { publishedSchemas } from '../src/commands/schemas.js';
import { chartValuesSchema } from './chart-values.js';

function write(path: string, schema: object): void {
  writeFileSync(new URL(`../config/${path}`, import.meta.url), `${JSON.stringify(schema, undefined, 2)}\n`);
}

for (const [name, schema] of Object.entries(publishedSchemas())) write(`schemas/${name}`, schema);
write('chart/values.schema.json', chartValuesSchema());
