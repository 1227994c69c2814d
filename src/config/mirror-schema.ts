import * as z from 'zod';
import type { Json } from '../json/value.js';
import { fieldPathSchema, orEmpty, parsedBy, textSchema } from './schema-parts.js';
import { labelSelectorSchema } from './selector-schema.js';

export type ToHostConfig = z.output<typeof toHostOptionsSchema>;
export type FromHostConfig = z.output<typeof fromHostOptionsSchema>;
export type PatchConfig = z.output<typeof patchSchema>;

function parseRegExp(text: string): RegExp {
  try {
    return new RegExp(text, 'u');
  } catch (cause) {
    throw new SyntaxError('must be a regular expression, as JavaScript writes one', { cause });
  }
}

const patchSchema = z
  .strictObject({
    path: fieldPathSchema.describe('The field, with [*] for every item of a list.'),
    set: z
      .unknown()
      .transform((value) => value as Json)
      .optional()
      .describe('Gives the field this value.'),
    remove: z.literal(true).optional().describe('Removes the field.'),
    match: z.string().transform(parsedBy(parseRegExp)).optional().describe('A regular expression for a text field.'),
    replace: z.string().optional().describe('What the first match becomes. $1 stands for its first group.'),
  })
  .refine(
    ({ set, remove, match, replace }) =>
      [set, remove, match].filter((one) => one !== undefined).length === 1 && !match === (replace === undefined),
    {
      error: 'must have one of set, remove, or match with replace',
    },
  )
  .refine(
    ({ path: [top, key] }) =>
      top === 'metadata' ? key === 'labels' || key === 'annotations' : top !== 'kind' && top !== 'apiVersion',
    {
      error: 'cannot change what an object is or how it is named; under metadata, only labels and annotations',
    },
  );

const referenceSchema = z.strictObject({
  path: fieldPathSchema.describe("The field that holds another object's name."),
  resource: textSchema.describe('The resource of that object, as kubectl spells it.'),
  namespaceKey: textSchema
    .default('namespace')
    .describe("The key beside the name that may hold that object's namespace."),
});

const sharedShape = {
  adopt: z
    .enum(['never', 'ifEqual', 'always'])
    .default('never')
    .describe('Whether an unmarked object that has the name of a copy is taken over.'),
  prune: z.boolean().default(true).describe('Whether a copy goes when its source is deleted or deselected.'),
  all: z.boolean().optional().describe('Whether objects that no synced object refers to are mirrored too.'),
  selector: labelSelectorSchema.optional().describe('Mirrors only the objects whose labels match.'),
  patches: orEmpty(z.array(patchSchema), []).describe('Changes that are made to each copy, in order.'),
};

export const toHostOptionsSchema = z.strictObject({
  naming: z
    .enum(['translate', 'keep'])
    .default('translate')
    .describe('`translate` gives each copy a name that is unique to the tenant. `keep` suits two ordinary clusters.'),
  ...sharedShape,
  onDrift: z
    .enum(['revert', 'report', 'copyBack'])
    .default('revert')
    .describe('What happens when someone else changes a copy on the host.'),
  hostOwned: orEmpty(z.array(fieldPathSchema), []).describe('Fields of a copy that the host may change.'),
  references: orEmpty(z.array(referenceSchema), []).describe("Fields that name others of the tenant's objects."),
  selectors: orEmpty(z.array(fieldPathSchema), []).describe(
    "Fields that hold a label selector for the object's own namespace.",
  ),
});

const MAPPING_SIDE = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?\/(?:\*|[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)$/;
const mappingSide = z.string().regex(MAPPING_SIDE, { error: 'must be NAMESPACE/NAME or NAMESPACE/*' });

export const fromHostOptionsSchema = z.strictObject({
  ...sharedShape,
  onDrift: z
    .enum(['revert', 'report'])
    .default('revert')
    .describe('What happens when the tenant changes an imported object.'),
  mappings: orEmpty(
    z
      .record(mappingSide, mappingSide)
      .refine((mappings) => Object.entries(mappings).every(([from, to]) => !from.endsWith('*') || to.endsWith('*')), {
        error: 'cannot map many names to one; write NAMESPACE/* on both sides',
      }),
    {},
  ).describe(
    "For a namespaced resource: NAMESPACE/NAME on the host, to NAMESPACE/NAME in the tenant's cluster. A name may be *.",
  ),
  heartbeat: z
    .boolean()
    .optional()
    .describe("For nodes: whether their Leases are renewed in the tenant's cluster. The default is true."),
});

function booleanOrOptions<Options extends z.ZodObject>(options: Options): z.ZodType<z.output<Options> | false> {
  return z
    .union([options, z.boolean(), z.null()], { error: 'must be true, false or a map of options' })
    .transform((written) => (written === true || written === null ? options.parse({}) : written));
}

export const toHostSchema = booleanOrOptions(toHostOptionsSchema);
export const fromHostSchema = booleanOrOptions(fromHostOptionsSchema);
