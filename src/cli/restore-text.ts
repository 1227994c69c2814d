import type { RestorePlan } from '../commands/snapshot/restore-plan.js';
import { keyOf, type ObjectName } from '../kube/object.js';
import { printable } from './terminal.js';

/** A longer list of deleted objects would push the volumes off the screen. */
const MAX_DELETED_LINES = 50;

const section = (heading: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? [heading, ...lines.map((line) => `  ${line}`)] : [];

const withKind = (object: ObjectName & { kind: string }): string => `${object.kind} ${keyOf(object)}`;

function limited(lines: readonly string[]): string[] {
  const rest = lines.length - MAX_DELETED_LINES;
  return rest > 0 ? [...lines.slice(0, MAX_DELETED_LINES), `and ${rest} more`] : [...lines];
}

export function restorePlanText(name: string, plan: RestorePlan): string {
  const { manifest, isClone, replacesKeys, impact } = plan;
  const { stoppedPodCount: pods } = impact;
  const unrestored = impact.unrestoredVolumes.map(
    (claim) => `${keyOf(claim)} ${claim.keepsFiles ? 'keeps its present files' : 'starts empty'} (${claim.reason})`,
  );
  const written = new Set([...impact.replacedVolumes, ...impact.createdVolumes, ...impact.recreatedVolumes].map(keyOf));
  const partlyStored = manifest.unreadVolumes
    .filter((claim) => written.has(keyOf(claim)))
    .map((claim) => `${keyOf(claim)} loses the files that could not be read (${claim.reason})`);
  const lines = [
    isClone
      ? `${name} becomes a clone of ${keyOf(manifest.release)}, from its snapshot ${manifest.id} of ${manifest.createdAt}.`
      : `${name} goes back to its snapshot ${manifest.id} of ${manifest.createdAt}.`,
    `Every object in the cluster of ${name} is replaced or deleted, and ${pods} ${pods === 1 ? 'Pod is' : 'Pods are'} stopped.`,
    ...(replacesKeys ? ["It gets the snapshot's keys. Kubeconfigs made with its present keys stop working."] : []),
    ...(manifest.isQuiesced || written.size === 0
      ? []
      : ['The snapshot was taken without --quiesce, so files that were being written may be inconsistent.']),
    ...(plan.isResumed ? ['An earlier run of this restore is unfinished, and is continued.'] : []),
    ...section('The files of these PVCs are replaced, and newer files are deleted:', impact.replacedVolumes.map(keyOf)),
    ...section("These PVCs get a new volume with the snapshot's files:", impact.createdVolumes.map(keyOf)),
    ...section(
      "These PVCs cannot take the snapshot's files, so they are deleted with their present files and created again:",
      impact.recreatedVolumes.map(keyOf),
    ),
    ...section('The files of these PVCs are not restored:', unrestored),
    ...section('The snapshot lacks some files of these PVCs:', partlyStored),
    ...section(
      'These PVCs are not in the snapshot. Their volumes are kept on the host:',
      impact.keptVolumes.map(keyOf),
    ),
    ...section('These objects are deleted from the host:', limited(impact.deletedCopies.map(withKind))),
    ...section(
      'These Jobs had not finished in the snapshot. They run again, even if they have finished since:',
      impact.unfinishedJobs.map(keyOf),
    ),
    ...section('These CronJobs may repeat their latest run:', impact.cronJobs.map(keyOf)),
    ...section('These Pods have no controller, and start again:', impact.restartedPods.map(keyOf)),
    ...section(
      'These take no traffic from outside until you remove their annotation vcsync.io/hold-traffic:',
      impact.heldTraffic.map(withKind),
    ),
  ];
  return `${lines.map(printable).join('\n')}\n`;
}
