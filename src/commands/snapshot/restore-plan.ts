// What a restore checks before it changes anything.
import { connectToControlPlane } from '../../release/inspect/tenant-api.js';
import { kubernetesVersionIn } from '../../operator/install/release-facts.js';
import { checkVersionChange, minorOf, readKubernetesVersion } from '../../release/kubernetes-version.js';
import { filesOf } from '../../release/release.js';
import { SLEEP_LABEL, sleepCauseOf } from '../../release/sleep/state.js';
import type { RestoreImpact, RestoreInput } from '../../release/snapshot/adapt/input.js';
import { planHost } from '../../release/snapshot/adapt/prepare.js';
import { previewRestore } from '../../release/snapshot/adapt/preview.js';
import { readTarget } from '../../release/snapshot/adapt/target.js';
import type { SnapshotContext } from '../../release/snapshot/context.js';
import { checkEtcdJobs } from '../../release/snapshot/etcd/check.js';
import type { Manifest } from '../../release/snapshot/format.js';
import type { Repository } from '../../release/snapshot/repository/repository.js';
import { checkKeys } from '../../release/snapshot/keys.js';
import { checkVolumeJobs } from '../../release/snapshot/volumes/volumes.js';

export interface RestorePlan {
  readonly manifest: Manifest;
  readonly isClone: boolean;
  /** Whether the release's certificate authorities are replaced with other ones. */
  readonly replacesKeys: boolean;
  readonly impact: RestoreImpact;
  /** Whether a PVC on the host cannot take the snapshot's files, and is deleted to make room for a new one. */
  readonly deletesVolumes: boolean;
  /** Whether an earlier run of the same restore has stopped halfway. */
  readonly isResumed?: boolean;
}

/** Says why a snapshot cannot run on this version of Kubernetes. It allows what an upgrade of Kubernetes allows. */
export function versionRefusal(snapshotVersion: string, releaseVersion: string): string | undefined {
  const [from, to] = [minorOf(snapshotVersion), minorOf(releaseVersion)];
  const versions = `the snapshot is from Kubernetes ${snapshotVersion}, and the release runs ${releaseVersion}`;
  if (!from || !to) return `${versions}, which cannot be compared; use images with a tag such as v1.34.3`;
  const change = checkVersionChange(from, to);
  if (change.is === 'allowed') return undefined;
  const problem = change.is === 'downgrade' ? 'which is older' : 'which skips a minor version';
  return `${versions}, ${problem}; restore it into a release that runs ${change.same} or ${change.next}`;
}

/** Prefers the tag of the API server's image, because the control plane may be too broken to answer. */
async function releaseVersionOf({ controlPlane, release, loadingOptions }: SnapshotContext): Promise<string> {
  return (
    kubernetesVersionIn(controlPlane) ?? readKubernetesVersion(await connectToControlPlane(release, loadingOptions))
  );
}

/** Throws if the release cannot take this snapshot. */
export async function checkTargetRelease(context: SnapshotContext, manifest: Manifest): Promise<void> {
  const { release, syncer } = context;
  if (syncer.metadata.labels?.[SLEEP_LABEL] === undefined)
    throw new Error(`the syncer of ${release.name} is too old for a restore; upgrade the release first`);
  if (sleepCauseOf([syncer]) === 'values')
    throw new Error(`the chart's values or the Tenant keep ${release.name} asleep; set sleep to false first`);
  const refusal = versionRefusal(manifest.kubernetesVersion, await releaseVersionOf(context));
  if (refusal !== undefined) throw new Error(refusal);
}

/** Reads all of the snapshot and tries each kind of Job as a dry run. It changes nothing. */
export async function planRestore(
  context: SnapshotContext,
  repository: Repository,
  input: RestoreInput,
): Promise<RestorePlan> {
  const { manifest, isClone, releaseState } = input;
  const impact = await previewRestore(context, input);
  if (!isClone) checkKeys(releaseState.authority);
  await checkEtcdJobs(context);
  const { volumes } = (await planHost(await readTarget(context), input)).claims;
  await checkVolumeJobs(
    context,
    volumes.map((plan) => (plan.is === 'usable' ? plan.copy : plan.wanted)),
  );
  context.progress('Verifying the snapshot.');
  await repository.verify(manifest);
  const present = filesOf(await context.release.secret('authority'));
  const replacesKeys = !isClone && present['ca.key'] !== releaseState.authority['ca.key'];
  const deletesVolumes = volumes.some((plan) => plan.is === 'new' && plan.unusable !== undefined);
  return { manifest, isClone, replacesKeys, deletesVolumes, impact };
}
