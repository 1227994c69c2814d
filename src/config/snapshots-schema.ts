import * as z from 'zod';
import { parseUnboundedDuration } from './duration.js';
import { parsedBy } from './schema-parts.js';

export const snapshotsSchema = z.strictObject({
  maxAge: z
    .string({ error: 'must be a duration such as 90m or 26h' })
    .transform(parsedBy(parseUnboundedDuration))
    .refine(({ ms }) => ms > 0, { error: 'must be more than 0' })
    .describe('The age of the newest snapshot, such as `26h`, at which the next one is overdue.'),
});
