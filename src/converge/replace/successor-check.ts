import { factsOf } from '../../kinds/catalog.js';
import type { KubeObject } from '../../kube/object.js';
import { Comparison, Wanted } from '../decide/comparison.js';
import type { ConvergeContext } from '../converge.js';
import { inquire } from '../probes.js';
import type { Problem } from '../record/record.js';
import { redacted } from '../redact.js';
import type { Target } from '../target.js';
import { refusalOfReplacement } from '../decide/validation.js';
import { reusableProblems, problem } from '../decide/problems.js';

/**
 * Why the server would refuse the wanted object, for a caller that is about to delete `live` to make way for it.
 * A refusal of that object or of the delete stands until its retry is due, so a restart sends no dry run.
 */
export async function refusalOfSuccessor(
  target: Target,
  live: KubeObject,
  { record, pacing, retry, mode }: ConvergeContext,
): Promise<{ problem: Problem; requeueAfterMs: number } | undefined> {
  const { key, client, resource, policy } = target;
  if (!target.wanted || policy.hold !== undefined) return undefined;
  const facts = factsOf(resource);
  const wanted = new Wanted(target.wanted, await client.shapeOf(resource), facts, record.state.digestKey);
  const basis = `successor ${wanted.fingerprint}`;
  const standing = retry !== undefined || pacing.isRetryDue(key) ? [] : reusableProblems(record, key, mode);
  const earlier = standing.find((one) => one.basis === basis);
  if (earlier) return { problem: earlier, requeueAfterMs: pacing.noteRefusal(key, false) };
  if (standing.some((one) => one.basis === `delete ${live.metadata.uid ?? ''}`)) return undefined;
  const comparison = new Comparison(wanted, live, policy.compare, true);
  const inquiry = refusalOfReplacement(comparison, wanted.toCreate(), comparison.differences);
  const refusal = await inquire(target, inquiry, (one) => one);
  if (!refusal) return undefined;
  const fields = refusal.causes.flatMap(({ field }) => field ?? []);
  const message = redacted(facts, refusal.message, [target.wanted, live]);
  return { problem: problem('refused', basis, fields, message), requeueAfterMs: pacing.noteRefusal(key, true) };
}
