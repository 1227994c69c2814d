import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { publishedSchemas } from '../../src/commands/schemas.js';

it('the schemas in config/schemas are current; npm run schemas writes them', () => {
  const files = readdirSync('config/schemas').map((name) => [
    name,
    JSON.parse(readFileSync(`config/schemas/${name}`, 'utf8')),
  ]);
  expect(Object.fromEntries(files)).toEqual(JSON.parse(JSON.stringify(publishedSchemas())));
});
