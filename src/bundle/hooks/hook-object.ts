// The reads and writes of one hook's object. `HookPhaseRun` decides which of them are due.
import { problem } from '../../converge/decide/problems.js';
import { executeOrThrow } from '../../converge/executor.js';
import { unchangedOutcome, type Outcome } from '../../converge/outcome.js';
import type { Problem } from '../../converge/record/record.js';
import type { HookAttempt } from '../../converge/record/runs.js';
import { DEFAULT_TIMEOUT_MS } from '../../converge/replace/rules.js';
import { splitTargetKey, type Target } from '../../converge/target.js';
import { at, numberAt, withValueAt } from '../../json/value.js';
import type { Readiness } from '../../kinds/facts.js';
import { hasCode } from '../../kube/errors.js';
import { nameOfKey, type KubeObject } from '../../kube/object.js';
import { describeObject, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { explainFailure, explainPending } from '../apply/wait-causes.js';
import { convergeAndWait, poll } from '../apply/waiting.js';
import { targetOf, type BundleRun, type InventoryObject } from '../bundle.js';
import { HOOK_ATTEMPT_ANNOTATION, ownerByMarks } from '../ownership-marks.js';
import { completionOf, hasDeletePolicy, runsToCompletion } from './hook.js';

const TTL_PATH = ['spec', 'ttlSecondsAfterFinished'];

/** The object of an attempt. Its name differs from the hook's if the chart uses a random name. */
export function objectOfAttempt({ resource }: InventoryObject, { key }: HookAttempt): InventoryObject {
  return { key, resource, name: nameOfKey(splitTargetKey(key).objectKey) };
}

/** A kind whose CRD does not exist yet has no objects. */
export async function readLive(run: BundleRun, { resource, name }: InventoryObject): Promise<KubeObject | undefined> {
  try {
    return await run.bundle.client.cluster.get(resource, name);
  } catch (error) {
    if (!hasCode(error, 404)) throw error;
    return undefined;
  }
}

function attemptIdOf({ bundle }: BundleRun, live: KubeObject): string | undefined {
  const isOurs = ownerByMarks(live, bundle.id, live.metadata.name).is === 'ours';
  return isOurs ? live.metadata.annotations?.[HOOK_ATTEMPT_ANNOTATION] : undefined;
}

/** Reads the object that this attempt has written. Any other object at its name counts as absent. */
export async function readAttempt(
  run: BundleRun,
  hook: InventoryObject,
  attempt: HookAttempt,
): Promise<KubeObject | undefined> {
  const live = await readLive(run, objectOfAttempt(hook, attempt));
  return live && attemptIdOf(run, live) === attempt.id ? live : undefined;
}

/** Says why the object at a hook's name keeps the hook from running, if it does. */
export function obstacleOf({ bundle }: BundleRun, hook: ResolvedManifest, live: KubeObject): Problem | undefined {
  const { name, uid = '' } = live.metadata;
  const owner = ownerByMarks(live, bundle.id, name);
  if (owner.is !== 'ours') {
    const whose = owner.is === 'foreign' ? `of ${owner.owner}` : 'that is not ours';
    const message = `the hook's name ${name} is taken by an object ${whose}; remove it, since a hook never adopts an object`;
    return problem('conflict', uid, [], message);
  }
  const hasSucceeded = runsToCompletion(hook.resource) && completionOf(live).is === 'ready';
  // Under `hook-succeeded`, the object is still there only because a later hook of its phase failed.
  const mayBeDeleted = hasDeletePolicy(hook, 'before-hook-creation') || hasDeletePolicy(hook, 'hook-succeeded');
  if (!hasSucceeded || mayBeDeleted || live.metadata.deletionTimestamp) return undefined;
  const message = `the hook's ${live.kind} from an earlier run still exists; delete it, or add before-hook-creation to its helm.sh/hook-delete-policy`;
  return problem('blocked', uid, [], message);
}

/** A hook never adopts an object, and no replace rule applies to it. */
function hookTarget({ bundle }: BundleRun, object: InventoryObject, wanted: KubeObject | undefined): Target {
  const target = targetOf({ ...bundle, adopt: 'never', onDrift: 'revert' }, object, wanted);
  return { ...target, policy: { ...target.policy, isIrreplaceable: true } };
}

/** A Job starts without its TTL, so that Kubernetes cannot delete it before its result is in the record. */
function targetOfAttempt(run: BundleRun, hook: ResolvedManifest, attemptId: string): Target {
  const object = runsToCompletion(hook.resource) ? withValueAt(hook.object, TTL_PATH, undefined) : hook.object;
  return hookTarget(run, hook, withValueAt(object, ['metadata', 'annotations', HOOK_ATTEMPT_ANNOTATION], attemptId));
}

/** Whether the object of an earlier attempt is deleted and created again. Otherwise it is patched. */
export function isRecreated(hook: ResolvedManifest): boolean {
  return runsToCompletion(hook.resource) || hasDeletePolicy(hook, 'before-hook-creation');
}

/** Writes the hook's object. An earlier object is deleted first, once the server has accepted the new one in a dry run. */
export async function writeHook(
  run: BundleRun,
  hook: ResolvedManifest,
  attemptId: string,
  existing: KubeObject | undefined,
): Promise<Outcome> {
  const target = targetOfAttempt(run, hook, attemptId);
  if (existing && isRecreated(hook)) {
    const removal = await convergeAndWait(run, {
      ...target,
      wanted: undefined,
      recreate: { successor: target.wanted },
      // A create that a crashed process had sent may have arrived meanwhile.
      ownerOf: (live) =>
        attemptIdOf(run, live) === attemptId ? { is: 'foreign', owner: 'this attempt' } : target.ownerOf(live),
    });
    if (removal.problems.length > 0) return removal;
  }
  return convergeAndWait(run, target);
}

/** Deletes an object that this bundle has written as a hook. Any other object at that name is left alone. */
export async function deleteHookObject(run: BundleRun, object: InventoryObject): Promise<Outcome> {
  const live = await readLive(run, object);
  if (!live || attemptIdOf(run, live) === undefined) return unchangedOutcome(object.name.name);
  return convergeAndWait(run, hookTarget(run, object, undefined));
}

/** Gives a finished Job the TTL that it was created without. */
export async function restoreTtl({ bundle }: BundleRun, hook: ResolvedManifest, live: KubeObject): Promise<void> {
  const ttlSeconds = runsToCompletion(hook.resource) ? numberAt(hook.object, ...TTL_PATH) : undefined;
  if (ttlSeconds === undefined || at(live, ...TTL_PATH) !== undefined) return;
  const body = withValueAt({ metadata: { uid: live.metadata.uid } }, TTL_PATH, ttlSeconds);
  const operation = { do: 'patch', name: live.metadata, patch: { type: 'merge', body } } as const;
  await executeOrThrow({ cluster: bundle.client.cluster, resource: hook.resource, operation });
}

/** Waits until the Job or Pod of an attempt has ended. The result is `pending` if the timeout passes first. */
export async function waitForCompletion(
  run: BundleRun,
  hook: InventoryObject,
  attempt: HookAttempt,
  timeoutMs = run.bundle.timeoutMs ?? DEFAULT_TIMEOUT_MS,
): Promise<Readiness> {
  const about = describeObject(hook.resource.kind, objectOfAttempt(hook, attempt).name);
  const hasEnded = (seen: KubeObject | undefined): boolean => {
    const completion = seen && completionOf(seen);
    if (completion?.is === 'pending') run.onWait(about, completion.reason);
    return completion?.is !== 'pending';
  };
  const live = await poll(run, timeoutMs, async () => readAttempt(run, hook, attempt), hasEnded);
  if (!live) return { is: 'failed', reason: 'it was deleted before it was seen to finish' };
  const completion = completionOf(live);
  if (completion.is === 'failed') return explainFailure(run.bundle.client, live, completion.reason);
  return completion.is === 'pending' ? explainPending(run.bundle.client, live, completion.reason) : completion;
}
