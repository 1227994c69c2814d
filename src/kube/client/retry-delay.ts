import type { IncomingMessage } from 'node:http';

export const MAX_RETRIES = 5;
const MAX_DELAY_MS = 30_000;

/**
 * Returns the delay before a rejected request is sent again, or `undefined` if it must not be retried. After a 429, or
 * a 503 with `Retry-After`, the server has not acted on the request. After any other 5xx, it may have applied a write.
 *
 * A long `Retry-After` is shortened instead of failing the request. The waiting request keeps its worker slot, which
 * slows the queue down as the server asked.
 */
export function retryDelayMs(
  { statusCode = 0, headers }: Pick<IncomingMessage, 'statusCode' | 'headers'>,
  retries: number,
  isIdempotent: boolean,
): number | undefined {
  const header = headers['retry-after'] ?? '';
  const retryAfterMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  const serverAskedForRetry =
    !Number.isNaN(retryAfterMs) && (statusCode === 503 || (statusCode >= 500 && isIdempotent));
  if ((statusCode !== 429 && !serverAskedForRetry) || retries >= MAX_RETRIES) return undefined;
  return Math.min(Math.max(retryAfterMs || 0, 100 * 2 ** retries), MAX_DELAY_MS) * (1 + Math.random() / 4);
}
