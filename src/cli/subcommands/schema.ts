import { EXIT } from '../../runtime/exit-status.js';
import { publishedSchemas } from '../../commands/schemas.js';
import type { Io } from '../io.js';
import { printError, jsonText } from '../terminal.js';

export function schemaCommand([name = 'config']: string[], io: Io): number {
  const schemas = new Map(Object.entries(publishedSchemas()).map(([file, one]) => [file.replace(/\.json$/, ''), one]));
  const schema = schemas.get(name);
  if (schema) io.stdout.write(jsonText(schema));
  else printError(io, `there is no schema ${JSON.stringify(name)}; the schemas are ${[...schemas.keys()].join(', ')}`);
  return schema ? EXIT.done : EXIT.badInput;
}
