import { posix } from 'node:path';
import * as z from 'zod';
import { parsePath } from '../json/path.js';
import { listAt, textAt, type Json } from '../json/value.js';

// Every message in a schema completes a sentence that starts with the key's path.

/** Makes a zod transform from a parser that throws a `SyntaxError` on bad input. */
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

/** Lets a list or map be omitted or null. YAML reads a key as null when all of its content is commented out. */
export function orEmpty<T extends z.ZodType>(
  schema: T,
  empty: never[] | Record<string, never>,
): z.ZodType<z.output<T>> {
  return z.preprocess((value) => value ?? empty, schema).prefault(empty);
}

export const textSchema = z.string().min(1);

/** An integer. Unlike with `z.int()`, a failure does not skip the checks of the enclosing object. */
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

export const groupSchema = z.string().regex(/^(?!v\d+$)[-a-z0-9.]*$/, {
  error: 'must be an API group with no version, such as apps or storage.k8s.io, or "" for the core group',
});

export const kindSchema = z.string().regex(/^[A-Za-z](?:[-A-Za-z0-9.]*[A-Za-z0-9])?$/, {
  error: 'must be the name of one kind, such as StorageClass',
});

/**
 * Runs a check even after other checks failed, so that one run reports every problem. The check must accept any value.
 */
export const evenIfInvalid = { when: (): boolean => true };

/** Checks that no two items of a list have the same name. */
export function distinctNames(noun: string): (items: unknown, context: z.RefinementCtx) => void {
  return (items, context) => {
    const names = listAt(items as Json).map((item) => textAt(item, 'name'));
    for (const [index, name] of names.entries()) {
      const first = names.indexOf(name);
      if (name === undefined || first === index) continue;
      const message = `is also the name of ${noun}s[${first}]; each ${noun} needs its own`;
      context.addIssue({ code: 'custom', path: [index, 'name'], message });
    }
  };
}

export const innerPathSchema = textSchema.refine((path) => !/^(?:\/|\.\.(?:\/|$))/.test(posix.normalize(path)), {
  error: 'must stay inside the source; use a relative path that does not leave it through ".."',
});
