import PQueue from 'p-queue';
import * as z from 'zod';
import type { Cluster } from '../kube/client/cluster.js';
import { findAllReleases, findReleases } from '../release/inspect/find.js';
import { releaseSummarySchema, summarizeRelease } from '../release/summary.js';

const CONCURRENT_RELEASES = 8;

export const releaseListSchema = z
  .object({
    releases: z.array(releaseSummarySchema).describe('Sorted by namespace and name.'),
    warnings: z.array(z.string()).describe('Why some releases may be missing.'),
  })
  .describe('The JSON output of vcsync list.');

export type ReleaseList = z.output<typeof releaseListSchema>;

/** Summarizes the releases of one namespace, or of all. A release that cannot be read is listed with its errors. */
export async function listReleases(
  host: Cluster,
  namespace: string | undefined,
  options: { withEndpoint: boolean },
): Promise<ReleaseList> {
  const warnings: string[] = [];
  const found = await (namespace === undefined
    ? findAllReleases(host, (message) => warnings.push(message))
    : findReleases(host, namespace));
  const queue = new PQueue({ concurrency: CONCURRENT_RELEASES });
  const summaries = queue.addAll(found.map((release) => async () => summarizeRelease(release, options)));
  return { releases: await summaries.finally(() => queue.clear()), warnings };
}
