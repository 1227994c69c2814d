// Some messages are part of a stored format. Changing one makes an upgrade repeat an Event or send a write:
//
// - The reason of an `Untranslatable`, and the message given to `warn`, `refusePart` or `blockPart`, is hashed into the
//   problem's basis. So are the reason of a wait for a dependency, a write's label, and a finding that blocks a replace.
// - The message of each problem that blocks a Pod is written into that Pod's status.
//
// Leave those texts as they are. To improve one, add it here: Events, logs and commands then show the new words.
import type { Problem } from '../record/record.js';

/** A shown phrase must not contain a stored one, because a message can pass through here twice. */
export const REWORDINGS: readonly (readonly [stored: string, shown: string])[] = [
  ['; the operator can allow ', '; the platform team can allow '],
  ['ask the operator to ', 'ask the platform team to '],
  ['have the operator raise ', 'ask the platform team to raise '],
  ['an object that is not ours', 'an object that vcsync does not manage'],
  [' is on its way to the host', ' has no copy on the host yet'],
  ['its tokens are on their way to the host', 'the Secret with its ServiceAccount tokens is not on the host yet'],
  ['its reservation is being handed over', 'the host Service that reserves its address is not yet its copy'],
  [
    "it would use the host's own objects or credentials",
    'it would use objects or credentials that belong to the host; remove it',
  ],
  [
    "it would name one of the host's own objects or addresses",
    'it would name an object or address that belongs to the host; remove it',
  ],
  [
    "it can name the host's objects, and cannot be translated",
    'it can name objects on the host, and vcsync cannot translate it; remove it',
  ],
  [
    "it would reach a node's disk or the host's own objects",
    "this volume type would reach a node's disk or objects that belong to the host; use another type",
  ],
  [
    'this release of vcsync does not know the field',
    'this release of vcsync does not know this field; remove it, or ask the platform team to upgrade vcsync',
  ],
  ['a name could lead anywhere', 'vcsync cannot check where a DNS name leads'],
  [
    "left out, as neither the tenant's Pods nor in isolation.allow.endpointRanges",
    "these addresses are left out, because they are not those of the tenant's Pods and are not in isolation.allow.endpointRanges",
  ],
  ['these classes are not mirrored', 'VolumeAttributesClasses are not mirrored; remove this field'],
  [
    'only a claim or a snapshot of the same namespace can be a source',
    'only a PersistentVolumeClaim or a VolumeSnapshot of the same namespace can be a data source',
  ],
  ["the host's claim has lost its volume", 'the PVC on the host has lost its volume'],
  ["the host's claim lost the volume", 'the PVC on the host lost the PersistentVolume'],
  ['from this claim, or delete the claim and make it again', 'from this PVC, or delete the PVC and create it again'],
  ["so the claim's copy ", "so the PVC's copy "],
  ['the claim template "', 'the volumeClaimTemplate "'],
  ['a new serviceName or claim template', 'a new serviceName or volumeClaimTemplate'],
  ['the claims that hold its data', 'the PVCs that hold its data'],
  ['it was placed for the tenant ', 'this Pod was scheduled for the tenant '],
  [
    "it was placed by another scheduler, and is left alone; a tenant's cluster must run none",
    "another scheduler gave this Pod a node, so vcsync does not run it; turn off the scheduler of the tenant's cluster, and create the Pod again",
  ],
  [
    'it was placed under other settings, and its copy is no longer followed; delete it to have it run under these',
    'this Pod was scheduled under an earlier config, and vcsync no longer follows its copy; delete the Pod to run it under the current config',
  ],
];

/** Returns a message in the words that people read. Never store or hash the result. */
export function shownMessage(message: string): string {
  return REWORDINGS.reduce((text, [stored, shown]) => text.replaceAll(stored, shown), message);
}

export function shownProblem(problem: Problem): Problem {
  return { ...problem, message: shownMessage(problem.message) };
}
