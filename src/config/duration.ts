import * as z from 'zod';
import { parsedBy } from './schema-parts.js';

export interface Duration {
  ms: number;
}

const MS_PER_UNIT: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const PART = String.raw`(\d+(?:\.\d+)?|\.\d+)(ms|s|m|h)`;
const DURATION = new RegExp(`^(?:0|(?:${PART})+)$`);
const DURATION_FORM = 'must be a duration such as 500ms, 90s or 1h30m';
// Node fires a timer of more than 2^31 ms (596 hours) immediately.
const MAX_HOURS = 500;

/** Reads `90s`, `1h30m`, `500ms` or 0. Throws a `SyntaxError` whose message completes "the value …". */
export function parseDuration(written: string | number): Duration {
  const duration = parseUnboundedDuration(written);
  if (duration.ms > MAX_HOURS * 3_600_000) throw new SyntaxError(`must be at most ${MAX_HOURS}h`);
  return duration;
}

/** Like `parseDuration`, but with no upper limit. Use it only for a duration that no timer waits for. */
export function parseUnboundedDuration(written: string | number): Duration {
  const text = String(written);
  if (!DURATION.test(text)) {
    if (/^\d+(?:\.\d+)?$/.test(text)) throw new SyntaxError(`has no unit; add one, as in ${text}s or ${text}m`);
    throw new SyntaxError(DURATION_FORM);
  }
  let ms = 0;
  for (const [, amount, unit = ''] of text.matchAll(new RegExp(PART, 'g'))) {
    ms += Number(amount) * (MS_PER_UNIT[unit] ?? 0);
  }
  return { ms: ms > 0 ? Math.max(1, Math.round(ms)) : 0 };
}

export const durationSchema = z
  .union([z.string().meta({ pattern: DURATION.source }), z.number().meta({ const: 0 })], {
    error: DURATION_FORM,
  })
  .transform(parsedBy(parseDuration));

export const positiveDurationSchema = durationSchema.refine(({ ms }) => ms > 0, { error: 'must be more than 0' });
