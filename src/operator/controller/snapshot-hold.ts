// `vcsync snapshot` scales a release's workloads to 0 for a restore and for `--quiesce`. A ConfigMap exists from before
// the first scale until the workloads run again, and the operator applies nothing to the release in that time.
import { CONFIG_MAPS } from '../../mirror/resources.js';
import type { Release } from '../../release/release.js';

const HOLDS = [
  { suffix: 'restore', reason: 'Restoring', command: 'vcsync snapshot restore' },
  { suffix: 'quiesce', reason: 'Quiesced', command: 'vcsync snapshot create --quiesce' },
] as const;

/** The reason and the message of the Tenant's conditions. */
export interface SnapshotHold {
  readonly reason: (typeof HOLDS)[number]['reason'];
  readonly message: string;
}

export const isHoldReason = (reason: string | undefined): boolean => HOLDS.some((hold) => hold.reason === reason);

/** Reads live, because a watch may report the scaled workload before the ConfigMap. */
export async function findSnapshotHold(release: Release): Promise<SnapshotHold | undefined> {
  for (const { suffix, reason, command } of HOLDS) {
    const name = `${release.name}-${suffix}`;
    const configMap = await release.host.get(CONFIG_MAPS, { namespace: release.namespace, name });
    if (!configMap || !release.owns(configMap)) continue;
    const cause = `${command} is unfinished, so the operator applies nothing until the ConfigMap ${name} is gone`;
    return { reason, message: `${cause}; if that command has stopped, run it again` };
  }
  return undefined;
}
