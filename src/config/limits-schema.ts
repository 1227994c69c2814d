import * as z from 'zod';
import { parsedBy, wholeNumberSchema } from './schema-parts.js';

const SIZE_FORM = 'must be a size such as 64Mi or 1Gi';
const UNITS: Record<string, number> = { Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, k: 1e3, M: 1e6, G: 1e9 };

function parseSize(written: string | number): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)(Ki|Mi|Gi|k|M|G)?$/.exec(String(written)) ?? [];
  const bytes = Math.round(Number(amount) * (UNITS[unit] ?? 1));
  if (bytes > 0) return bytes;
  throw new SyntaxError(SIZE_FORM);
}

export const limitsSchema = z.strictObject({
  objects: wholeNumberSchema.min(1).default(200_000).describe("How many of the tenant's objects may be cached."),
  bytes: z
    .union([z.string(), z.number()], { error: SIZE_FORM })
    .transform(parsedBy(parseSize))
    .prefault('512Mi')
    .describe('The maximum total size of the cached objects, measured as JSON.'),
});
