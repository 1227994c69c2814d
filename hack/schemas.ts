// Writes config/schemas/ from the schemas in the source. A test fails when they are out of date.
import { writeFileSync } from 'node:fs';
import { publishedSchemas } from '../src/app/schemas.js';

for (const [name, schema] of Object.entries(publishedSchemas())) {
  writeFileSync(new URL(`../config/schemas/${name}`, import.meta.url), `${JSON.stringify(schema, undefined, 2)}\n`);
}
