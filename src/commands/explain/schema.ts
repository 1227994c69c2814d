import * as z from 'zod';

const nameShape = { namespace: z.string().optional(), name: z.string() };
const objectShape = { kind: z.string(), ...nameShape };

const stateSchema = z
  .enum([
    'inSync',
    'pending',
    'blocked',
    'refused',
    'notMirrored',
    'notSelected',
    'notReferenced',
    'noCopy',
    'notFound',
    'unknown',
  ])
  .describe(
    'The first four are those of vcsync status. `notMirrored` means that the kind is off. `noCopy` means that the object needs none. `unknown` means that a cluster of the release cannot be reached.',
  );

const fieldSchema = z.object({
  field: z.string().describe('A field path. An index is the position of the item in the source.'),
  handling: z.enum(['refused', 'blocked', 'dropped', 'translated', 'added']),
  from: z.unknown().optional().describe('The value in the source. Secret values are hidden.'),
  to: z.unknown().optional().describe('The value in the copy. Items that are added to a list may be given by name.'),
  reason: z.string(),
});

const referenceSchema = z.object({
  ...objectShape,
  state: z
    .enum(['mirrored', 'pending', 'stopped', 'missing', 'notMirrored'])
    .describe('`stopped` means refused or blocked. `missing` means that it does not exist, or is not selected.'),
});

export const explanationSchema = z
  .object({
    tenant: z.string(),
    apiVersion: z.string(),
    ...objectShape,
    exists: z
      .boolean()
      .optional()
      .describe("Whether the object exists in the tenant's cluster. Absent if its state is unknown."),
    state: stateSchema,
    reason: z.string().optional().describe('Why it is in that state. Absent for an object that is in sync.'),
    bundle: z.string().optional().describe('The bundle that applied it.'),
    brake: z.string().optional().describe('Why the brake is set, if it is.'),
    copy: z
      .object({ ...nameShape, exists: z.boolean() })
      .optional()
      .describe('Its copy on the host, or the name that the copy would have.'),
    source: z
      .object({ ...objectShape, cluster: z.enum(['host', 'virtual']) })
      .optional()
      .describe('If vcsync has made the object itself: what it was imported from, or made for.'),
    health: z
      .object({ state: z.enum(['healthy', 'notReady', 'unhealthy']), reason: z.string().optional() })
      .optional()
      .describe('Absent if there is no status to go by.'),
    waitsFor: z.array(z.string()),
    fields: z.array(fieldSchema).describe('Each field that does not reach the copy as it is.'),
    differences: z
      .array(z.object({ field: z.string(), before: z.unknown().optional(), after: z.unknown().optional() }))
      .describe('Where the live copy differs from what is wanted, as vcsync plan shows it.'),
    references: z.array(referenceSchema).describe('The objects that it names.'),
    companions: z
      .array(z.object({ ...objectShape, purpose: z.string(), state: stateSchema, reason: z.string().optional() }))
      .describe("The further objects that vcsync makes for it, such as the Secret of a Pod's tokens."),
    notes: z.array(z.string()),
    warnings: z.array(z.string()),
    errors: z.array(z.string()),
  })
  .describe('The JSON output of vcsync explain.');

export type Explanation = z.output<typeof explanationSchema>;
export type ExplainedField = z.output<typeof fieldSchema>;
export type ExplainedReference = z.output<typeof referenceSchema>;
export type ExplainedState = Pick<Explanation, 'state' | 'reason'>;
