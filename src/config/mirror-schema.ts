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
    throw new SyntaxError('must be a regular expression in JavaScript syntax', { cause });
  }
}

const patchSchema = z
  .strictObject({
    path: fieldPathSchema.describe('The path of the field. `[*]` means every item of a list.'),
    set: z
      .unknown()
      .transform((value) => value as Json)
      .optional()
      .describe('Sets the field to this value.'),
    remove: z.literal(true).optional().describe('Removes the field.'),
    match: z
      .string()
      .transform(parsedBy(parseRegExp))
      .optional()
      .describe('A JavaScript regular expression to find in a string field.'),
    replace: z.string().optional().describe('The text that replaces the first match. `$1` is its first group.'),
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
      error: 'cannot change apiVersion, kind or metadata, except for labels and annotations; patch another field',
    },
  );

const referenceSchema = z
  .strictObject({
    path: fieldPathSchema.describe("The field that holds another object's name."),
    resource: textSchema.describe('The resource of the referenced object, named as for kubectl.'),
    namespaceKey: textSchema
      .default('namespace')
      .describe("The key next to the name that may hold the referenced object's namespace."),
    direction: z
      .enum(['toHost', 'fromHost'])
      .default('toHost')
      .describe(
        'With `toHost`, the tenant creates the referenced object. With `fromHost`, an operator on the host creates it, and it is imported.',
      ),
    ownerAnnotation: textSchema
      .optional()
      .describe(
        "For `direction: fromHost`: an annotation on the host's object that holds the name of the referrer's copy. It ties the two where names are kept.",
      ),
    defaultsToOwnName: z
      .boolean()
      .optional()
      .describe("Set this if the operator takes the referrer's own name where the field is omitted."),
  })
  .refine(({ path, defaultsToOwnName }) => !defaultsToOwnName || path.every((step) => typeof step === 'string'), {
    path: ['defaultsToOwnName'],
    error: 'cannot apply to a field in a list; remove it',
  })
  .refine(({ direction, ownerAnnotation }) => ownerAnnotation === undefined || direction === 'fromHost', {
    path: ['ownerAnnotation'],
    error: 'applies only to an imported object; add direction: fromHost, or remove it',
  });

const sharedShape = {
  adopt: z
    .enum(['never', 'ifEqual', 'always'])
    .default('never')
    .describe("Whether to adopt an existing object that has the copy's name and that vcsync does not own."),
  prune: z.boolean().default(true).describe('Deletes a copy when its source is deleted or no longer selected.'),
  all: z.boolean().optional().describe('Also mirrors the objects that no mirrored object refers to.'),
  selector: labelSelectorSchema.optional().describe('A label selector. Only the objects that match are copied.'),
  patches: orEmpty(z.array(patchSchema), []).describe(
    'Changes to make to each copy, in order. Each has `set`, `remove`, or `match` with `replace`.',
  ),
};

export const toHostOptionsSchema = z.strictObject({
  naming: z
    .enum(['translate', 'keep'])
    .default('translate')
    .describe(
      '`translate` gives each copy a name that is unique to the tenant. `keep` keeps the name, and does not isolate tenants.',
    ),
  ...sharedShape,
  onDrift: z
    .enum(['revert', 'report', 'copyBack'])
    .default('revert')
    .describe(
      'What happens to a change made on the host. `revert` undoes it, `report` leaves it and reports it once, and `copyBack` writes it to the source.',
    ),
  hostOwned: orEmpty(z.array(fieldPathSchema), []).describe(
    'Paths of fields that are sent when the copy is created and never compared afterwards, such as `data["ca.crt"]`.',
  ),
  references: orEmpty(z.array(referenceSchema), []).describe(
    'Fields that hold the name of another object of the tenant.',
  ),
  selectors: orEmpty(z.array(fieldPathSchema), []).describe(
    "Fields that hold a label selector for the object's own namespace.",
  ),
});

/** In place of the tenant's namespace in a mapping, this means each of its present and future namespaces. */
export const EVERY_NAMESPACE = '*';

const MAPPING_SIDE = /^(?:\*|[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)\/(?:\*|[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)$/;
const mappingSide = z.string().regex(MAPPING_SIDE, { error: 'must be NAMESPACE/NAME or NAMESPACE/*' });

const meansEveryNamespace = (side: string): boolean => side.startsWith(`${EVERY_NAMESPACE}/`);
const copyNameOf = (from: string, to: string): string => (to.endsWith('/*') ? from : to).replace(/^.*\//, '');

/** Says what is wrong with the `*` in place of a namespace in one mapping, if anything is. */
function everyNamespaceProblem(from: string, to: string, mappings: Record<string, string>): string | undefined {
  if (meansEveryNamespace(from)) return "cannot read from every namespace of the host; name the host's namespace";
  if (!meansEveryNamespace(to)) return undefined;
  if (from.endsWith('*')) return 'cannot import many objects into every namespace; write one mapping for each object';
  const name = copyNameOf(from, to);
  const [first] =
    Object.entries(mappings).find((other) => meansEveryNamespace(other[1]) && copyNameOf(...other) === name) ?? [];
  return first === from
    ? undefined
    : `gives the name ${name} in every namespace, and so does ${first ?? ''}; give one of them another name`;
}

function checkEveryNamespace(
  { mappings, namespaceSelector, all }: z.output<typeof fromHostKeysSchema>,
  context: z.RefinementCtx,
): void {
  const reject = (path: string[], message: string): void => context.addIssue({ code: 'custom', path, message });
  for (const [from, to] of Object.entries(mappings)) {
    const message = everyNamespaceProblem(from, to, mappings);
    if (message) reject(['mappings', from], message);
  }
  const isUsed = Object.values(mappings).some(meansEveryNamespace);
  if (namespaceSelector && !isUsed)
    reject(
      ['namespaceSelector'],
      "applies only to a mapping into every namespace; add one, such as registry/pull: '*/pull', or remove the selector",
    );
  if (all === false && isUsed) reject(['all'], 'cannot be false with a mapping into every namespace; remove it');
}

const fromHostKeysSchema = z.strictObject({
  ...sharedShape,
  all: sharedShape.all.describe(
    'For `nodes`: imports every real node instead of placeholders. The default is `false`.',
  ),
  onDrift: z
    .enum(['revert', 'report'])
    .default('revert')
    .describe(
      'What happens when the tenant changes an imported object. `revert` undoes the change, and `report` leaves it.',
    ),
  mappings: orEmpty(
    z
      .record(mappingSide, mappingSide)
      .refine((mappings) => Object.entries(mappings).every(([from, to]) => !from.endsWith('*') || to.endsWith('*')), {
        error: 'cannot map many names to one; write NAMESPACE/* on both sides',
      }),
    {},
  ).describe(
    'Required for a namespaced resource. Each entry is `HOST-NAMESPACE/NAME: TENANT-NAMESPACE/NAME`, and a name may be `*`. `*/NAME` is every namespace.',
  ),
  namespaceSelector: labelSelectorSchema
    .optional()
    .describe("A label selector. A mapping to `*/NAME` imports only into the tenant's namespaces that match."),
  heartbeat: z
    .boolean()
    .optional()
    .describe('For `nodes`: whether their Leases are renewed in the tenant cluster. The default is `true`.'),
});

export const fromHostOptionsSchema = fromHostKeysSchema.superRefine(checkEveryNamespace);

function booleanOrOptions<Options extends z.ZodObject>(options: Options): z.ZodType<z.output<Options> | false> {
  return z
    .union([options, z.boolean(), z.null()], { error: 'must be true, false or a map of options' })
    .transform((written) => (written === true || written === null ? options.parse({}) : written));
}

export const toHostSchema = booleanOrOptions(toHostOptionsSchema);
export const fromHostSchema = booleanOrOptions(fromHostOptionsSchema);
