// Waits for the syncer to catch up, while the host's controllers do their work.
import type { SyncContext } from './books.js';
import { tendHost } from './node.js';
import { discrepancies } from './oracle.js';
import { PATIENCE_MS, within } from './stage.js';

/** Longer than the syncer's longest backoff. With the same discrepancies for so long, it is not going to mend them. */
const STALL_MS = 60_000;

/** Waits until the clusters are as they must be, and stay so through a pause in the syncer's requests, or until `endsEarly`. */
export async function settle(run: SyncContext, endsEarly?: () => Promise<boolean>): Promise<void> {
  const { stage, books } = run;
  let found: string[] = [];
  let hasEndedEarly = false as boolean;
  let changedAtMs = performance.now();
  const isInStep = async () => {
    const before = found.join();
    while (await tendHost(run));
    found = await discrepancies(run);
    if (found.join() !== before) changedAtMs = performance.now();
    return found.length === 0;
  };
  const isOver = async () =>
    books.violations.length > 0 ||
    (hasEndedEarly = (await endsEarly?.()) ?? false) ||
    ((await isInStep()) && (await stage.lull(300, 2_000), await isInStep())) ||
    (found.length > 0 && performance.now() - changedAtMs > STALL_MS);
  await within(PATIENCE_MS, isOver, 300);
  if (books.violations.length === 0 && !hasEndedEarly) books.violations.push(...found);
}
