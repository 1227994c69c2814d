// Reads the problems out of a tenant's records, for when the clusters cannot be compared.
import * as z from 'zod';
import { objectKeyOf, PROBLEM_STATES } from '../converge/record/record.js';
import { splitTargetKey } from '../converge/target.js';
import type { TenantRecord } from '../release/inspect/records.js';

export const recordedProblemSchema = z.object({
  bundle: z.string().optional(),
  resource: z.string().describe('Such as `pods`. The name of an imported resource starts with `fromHost:`.'),
  object: z.string().describe('`NAMESPACE/NAME` or `NAME`.'),
  state: z.enum(PROBLEM_STATES),
  fields: z.array(z.string()),
  reason: z.string(),
});

export type RecordedProblem = z.output<typeof recordedProblemSchema>;

export function recordedProblemsOf(records: readonly TenantRecord[]): RecordedProblem[] {
  return records.flatMap(({ bundle, state: { verdicts } }) =>
    Object.entries(verdicts).flatMap(([key, problems]) => {
      const { resource, objectKey: object } = splitTargetKey(objectKeyOf(key));
      return problems.map(({ state, fields, message: reason }) => ({
        bundle: bundle?.name,
        resource,
        object,
        state,
        fields,
        reason,
      }));
    }),
  );
}

export function describeRecordedProblem({ bundle, resource, object, state, reason }: RecordedProblem): string {
  return `recorded as ${state}: ${resource} ${object}${bundle === undefined ? '' : ` of bundle ${bundle}`}: ${reason}`;
}
