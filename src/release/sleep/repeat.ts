import { pause } from '../../kube/abort.js';
import type { Release } from '../release.js';
import type { StepResult } from './steps.js';

const POLL_MS = 500;
/** The sentence "Waiting for …" is reported at most this often. */
const REPORT_EVERY_MS = 5_000;

export interface Waiting {
  readonly release: Release;
  /** When the wait gives up, as a value of `Date.now()`. */
  readonly deadlineMs: number;
  readonly progress: (text: string) => void;
}

export async function repeatUntilDone(
  { release, deadlineMs, progress }: Waiting,
  step: () => Promise<StepResult>,
): Promise<void> {
  let reported = { atMs: Date.now(), waitsFor: '' };
  for (let result = await step(); result.is !== 'done'; result = await step()) {
    const [{ waitsFor }, atMs] = [result, Date.now()];
    if (atMs >= deadlineMs) throw new Error(`timed out waiting for ${waitsFor}; run it again to finish`);
    if (waitsFor !== reported.waitsFor && atMs - reported.atMs >= REPORT_EVERY_MS) {
      progress(`Waiting for ${waitsFor}.`);
      reported = { atMs, waitsFor };
    }
    await pause(POLL_MS, release.host.closed);
  }
}
