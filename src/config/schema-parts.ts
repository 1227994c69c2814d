import * as z from 'zod';
import { parsePath } from '../json/path.js';

// Every message in a schema completes a sentence that starts with the key's path.

/** A transform from a parser that throws a `SyntaxError` on bad input. */
export function parsedBy<In, Out>(parse: (input: In) => Out): (input: In, context: z.RefinementCtx) => Out {
  return (input, context) => {
    try {
      return parse(input);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      context.addIssue({ code: 'custom', message: error.message, input });
      return z.NEVER;
    }
  };
}

/** A list or map that may be left out, or left with nothing under it, as when all of it is commented out. */
export function orEmpty<T extends z.ZodType>(
  schema: T,
  empty: never[] | Record<string, never>,
): z.ZodType<z.output<T>> {
  return z.preprocess((value) => value ?? empty, schema).prefault(empty);
}

export const textSchema = z.string().min(1);

/** Unlike `z.int()`, its failure does not stop the checks of what holds it. */
export const wholeNumberSchema = z
  .number()
  .refine(Number.isSafeInteger, { error: 'must be a whole number' })
  .meta({ type: 'integer' });

export const dnsLabelSchema = z.string().regex(/^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/, {
  error: 'must be 1 to 63 lower-case letters, digits or "-", and start and end with a letter or digit',
});

export const fieldPathSchema = z.string().transform(
  parsedBy((text) => {
    try {
      return parsePath(text);
    } catch (cause) {
      throw new SyntaxError('must be a field path such as spec.ports[*].port or metadata.labels["example.io/tier"]', {
        cause,
      });
    }
  }),
);
