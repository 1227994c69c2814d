// The schema of the chart's values for scheduled snapshots. checks.yaml has the rules that need a message of their own.
import * as z from 'zod';

const text = z.string();
const duration = text.regex(/^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$/);

export const snapshotValues = {
  schedule: text.describe("A cron schedule, such as `'0 3 * * *'`. If empty, there is no CronJob."),
  timeZone: text.describe(
    "The schedule's time zone, such as `Europe/Berlin`. If empty, that of the host's controller manager.",
  ),
  repository: z
    .union([text.max(253).regex(/^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$/), z.int().min(0)])
    .describe("A Secret in the release's namespace with restic's environment variables. A schedule needs it."),
  keep: z.int().max(100_000).describe("How many of the release's newest snapshots are kept. At least 1."),
  quiesce: z
    .boolean()
    .describe("`true` stops the tenant's Pods during each snapshot, which makes its volumes consistent."),
  timeout: duration.describe('How long one attempt at a snapshot may take.'),
  maxAge: duration.describe(
    'The age of the newest snapshot at which an alert fires. Set it to more than the time between two snapshots.',
  ),
};
