// The one loop: snapshot, plan, execute. The mirror and bundles both run it, and then hand the result to the reporter.
import type { Answer, Inquiry, Probe } from '../kinds/inquiry.js';
import { hasCode } from '../kube/errors.js';
import { execute, StaleError, type WriteRequest, type WriteResult } from './executor.js';
import { answerProbes } from './probes.js';

/** After this many conflicts with other writers, the object goes back to the queue. */
const MAX_CONFLICTS = 10;
/** A replace with more steps than this goes on in the next pass. */
const MAX_PLANS = 60;

/** What must follow a step of a pass. */
export type Next = 'continue' | 'planAgain';

/** One turn of one object in the queue. It remembers what has been read and written during that turn. */
export interface Pass<Snapshot, Write, Plan extends { readonly writes: readonly Write[] }> {
  snapshot(): Promise<Snapshot>;
  /** Must do no I/O. It yields a probe where it needs a live read or a dry run. */
  plan(snapshot: Snapshot): Inquiry<Plan>;
  answer(probe: Probe): Promise<Answer>;
  notePlan(plan: Plan): Next | Promise<Next>;
  /** Undefined for a write that only changes the record. */
  prepare(write: Write): Promise<WriteRequest | undefined>;
  noteResult(write: Write, result: WriteResult): Promise<Next>;
  /** Whether a 404 means that the object of this write has just been deleted. `write` is undefined if a probe got it. */
  expectsObject(write: Write | undefined): boolean;
  /** Called after a conflict, to read live what another writer has changed. */
  readAgain(write: Write | undefined): Promise<void>;
}

/** Plans and writes until every write of one plan has been sent. Returns false if it stops at `MAX_PLANS`. */
export async function runPass<Snapshot, Write, Plan extends { readonly writes: readonly Write[] }>(
  pass: Pass<Snapshot, Write, Plan>,
): Promise<boolean> {
  for (let plans = 0, conflicts = 0; plans < MAX_PLANS; plans++) {
    const snapshot = await pass.snapshot();
    let write: Write | undefined;
    try {
      const plan = await answerProbes(pass.plan(snapshot), async (probe) => pass.answer(probe));
      let next = await pass.notePlan(plan);
      for (write of next === 'continue' ? plan.writes : []) {
        const request = await pass.prepare(write);
        next = await pass.noteResult(write, request ? await execute(request) : { is: 'done' });
        if (next === 'planAgain') break;
      }
      if (next === 'continue') return true;
    } catch (error) {
      const isConflict =
        hasCode(error, 409) ||
        (hasCode(error, 404) && pass.expectsObject(write)) ||
        (error instanceof StaleError && error.of === 'object');
      if (!isConflict || ++conflicts > MAX_CONFLICTS) throw error;
      await pass.readAgain(write);
    }
  }
  return false;
}
