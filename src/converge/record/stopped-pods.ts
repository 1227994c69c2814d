// What became of the Pods whose copies were deleted for a sleep. The syncer reads this when the tenant wakes.
import * as z from 'zod';

const stoppedPodSchema = z.discriminatedUnion('is', [
  /** The copy had not finished when it was deleted, and did not succeed while it stopped. */
  z.object({ is: z.literal('interrupted') }),
  z.object({
    is: z.literal('finished'),
    phase: z.enum(['Succeeded', 'Failed']),
    /** The reason in the Pod's status, such as `Evicted`. */
    reason: z.string().optional(),
    /** The containers that have terminated. */
    containers: z.array(
      z.object({
        name: z.string(),
        exitCode: z.number(),
        reason: z.string().optional(),
        startedAt: z.string().optional(),
        finishedAt: z.string().optional(),
      }),
    ),
  }),
]);

export const stoppedPodsSchema = z.object({
  version: z.literal(1),
  /** The keys are the UIDs of the tenant's Pods. */
  pods: z.record(z.string(), stoppedPodSchema),
});

export type StoppedPod = z.output<typeof stoppedPodSchema>;
export type FinishedPod = Extract<StoppedPod, { is: 'finished' }>;
