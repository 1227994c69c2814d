import * as z from 'zod';
import { formatPosition, InputError } from '../../yaml/input-error.js';
import { ApiError, ConnectionError, explainError, KubeconfigError } from '../../kube/errors.js';
import { ReleaseAccessError } from '../../release/inspect/access-error.js';

const checkSchema = z.object({
  tenant: z.string().optional().describe('Absent for the config as a whole.'),
  subject: z.enum([
    ...(['config', 'host', 'cluster', 'namespace', 'resources'] as const),
    ...(['hostRights', 'clusterRights', 'program', 'bundle', 'gateway', 'release'] as const),
  ]),
  result: z
    .enum(['ok', 'warning', 'failed', 'skipped'])
    .describe("`skipped`: another fault stands in its way, or only the syncer's Pod can check it."),
  message: z.string(),
  remedy: z.string().optional().describe('What to do. Every failure has one.'),
  missing: z.array(z.string()).optional().describe('The rights that are lacking.'),
});

export const checksSchema = z
  .object({ ok: z.boolean().describe('Whether no check failed.'), checks: z.array(checkSchema) })
  .describe('The JSON output of vcsync check.');

export type CheckResult = z.output<typeof checkSchema>;
export type CheckReport = z.output<typeof checksSchema>;

/** Turns an error into failed checks. If our own message ends in a remedy, that is used instead of `remedy`. */
export function failedChecks(subject: CheckResult['subject'], error: unknown, remedy: string): CheckResult[] {
  const isOurs = [InputError, ApiError, ConnectionError, KubeconfigError, ReleaseAccessError].some(
    (type) => error instanceof type,
  );
  const lines =
    error instanceof InputError
      ? error.problems.map(({ position, message }) => `${formatPosition(position)}: ${message}`)
      : [explainError(error)];
  return lines.map((line) => {
    const [, message = line, own = remedy] = (isOurs && /^(.*); (.*)$/.exec(line)) || [];
    return { subject, result: 'failed', message, remedy: own };
  });
}

export function skippedCheck(subject: CheckResult['subject'], message: string): CheckResult {
  return { subject, result: 'skipped', message };
}
