import type { IncomingMessage } from 'node:http';

export const MAX_RETRIES = 5;
const MAX_DELAY_MS = 30_000;

/**
 * How long to wait before a refused request is sent again, or `undefined` if it must not be. A 429, or a 503 with
 * `Retry-After`, was not acted on. After another 5xx a write may have landed.
 *
 * A long `Retry-After` is cut short, not given up on: the wait holds the caller's slot, which is what slows it down.
 */
export function retryDelayMs(
  { statusCode = 0, headers }: Pick<IncomingMessage, 'statusCode' | 'headers'>,
  retries: number,
  repeatable: boolean,
): number | undefined {
  const header = headers['retry-after'] ?? '';
  const askedMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  const invited = !Number.isNaN(askedMs) && (statusCode === 503 || (statusCode >= 500 && repeatable));
  if ((statusCode !== 429 && !invited) || retries >= MAX_RETRIES) return undefined;
  return Math.min(Math.max(askedMs || 0, 100 * 2 ** retries), MAX_DELAY_MS) * (1 + Math.random() / 4);
}
