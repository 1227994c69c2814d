import { keyOf } from '../kube/object.js';
import type { ConvergeContext } from './context.js';
import type { Outcome } from './outcome.js';
import { runPass } from './pipeline.js';
import { planSpec, type SpecPlan, type SpecSnapshot, type SpecWrite } from './plan.js';
import { report } from './report/reporter.js';
import { SpecPass } from './spec-pass.js';
import type { Target } from './target.js';

export type { ConvergeContext };

/** Runs the pipeline for an object whose wanted state is already known, such as a manifest of a bundle. */
export async function converge(target: Target, context: ConvergeContext): Promise<Outcome> {
  await context.record.reloadAfterUnconfirmedWrite();
  const spec = new SpecPass({ ...target, brakeReason: () => target.policy.brakeReason }, context);
  spec.live = target.cache?.get(keyOf({ namespace: target.name.namespace, name: spec.name }));
  if (spec.needsLiveRead(target)) await spec.readLive();
  const isFinished = await runPass<SpecSnapshot, SpecWrite, SpecPlan>({
    snapshot: async () => spec.snapshot(),
    plan: (snapshot) => planSpec(target, snapshot),
    answer: async (probe) => spec.answer(probe),
    notePlan: (plan) => {
      spec.notePlan(plan);
      return 'continue';
    },
    prepare: async (write) => spec.prepare(write),
    noteResult: async (write, result) => {
      await spec.noteResult(write, result);
      return 'planAgain';
    },
    expectsObject: () => spec.live !== undefined,
    readAgain: async () => spec.readLive(),
  });
  return report({ ...spec.resultToReport(isFinished), eventSubject: target.eventSubject?.(spec.live) }, context);
}
