// Helm never deletes the object of a hook that a chart no longer has. vcsync does, because a chart that puts its version
// into a hook's name would otherwise leave one more object with each upgrade.
import { listFields } from '../../converge/decide/problems.js';
import type { HookProgress } from '../../converge/record/runs.js';
import { setEntry } from '../../converge/record/record.js';
import { splitTargetKey } from '../../converge/target.js';
import { nameOfKey } from '../../kube/object.js';
import { findServedResource } from '../apply/inventory.js';
import { describeObject, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { RunResults } from '../apply/results.js';
import { isBlockedOrFailed } from '../apply/waiting.js';
import type { BundleRun, InventoryObject } from '../bundle.js';
import { hasKeepPolicy } from '../ownership-marks.js';
import { hookTypesOf } from './chart-hooks.js';
import { hasDeletePolicy, isDeletable, runsToCompletion } from './hook.js';
import { deleteHookObject, readLive } from './hook-object.js';
import { editProgress, progressOf } from './progress.js';

/** Beyond this number, the oldest objects are forgotten. Only a bundle without `prune` can reach it. */
const MAX_TRACKED_OBJECTS = 1000;

/**
 * Adds a hook's object to those that are deleted once the chart no longer has them. An object that only an install
 * creates, such as a Secret with a generated password, is left out, because the workloads may still use it.
 */
export function trackHookObject({ objects }: HookProgress, hook: ResolvedManifest): void {
  const isTemporary = runsToCompletion(hook.resource) || hasDeletePolicy(hook, 'hook-succeeded');
  const isForUpgrades = hookTypesOf(hook).some((type) => type.endsWith('-upgrade'));
  const isTracked = isDeletable(hook) && !hasKeepPolicy(hook.object) && (isTemporary || isForUpgrades);
  setEntry(objects, hook.key, isTracked ? { kind: hook.resource.kind, isTemporary } : undefined);
  for (const key of Object.keys(objects).slice(0, -MAX_TRACKED_OBJECTS)) setEntry(objects, key, undefined);
}

/** Resolves a key of the record. Returns undefined if the cluster no longer serves the kind. */
export async function hookObjectAt({ bundle }: BundleRun, key: string): Promise<InventoryObject | undefined> {
  const { resource: plural, objectKey } = splitTargetKey(key);
  const resource = await findServedResource(bundle.client, plural);
  return resource && { key, resource, name: nameOfKey(objectKey) };
}

/** Deletes the objects of these earlier hooks. Without `prune`, only the temporary ones are deleted. */
export async function deleteLeftovers(run: BundleRun, keys: readonly string[]): Promise<void> {
  const { record, mode } = run.context;
  const { objects } = progressOf(record.state);
  const results = new RunResults(run);
  const [forgotten, kept]: [string[], string[]] = [[], []];
  for (const key of keys) {
    const object = await hookObjectAt(run, key);
    const live = object && (await readLive(run, object));
    if (!object || !live || hasKeepPolicy(live)) forgotten.push(key);
    else if (!run.bundle.prune && !objects[key]?.isTemporary) kept.push(describeObject(live.kind, object.name));
    else {
      await results.runAll([object], async () => {
        const outcome = await deleteHookObject(run, object);
        if (!isBlockedOrFailed(outcome)) forgotten.push(key);
        return isBlockedOrFailed(outcome) || outcome.change ? outcome : undefined;
      });
    }
  }
  if (kept.length > 0)
    run.observer.warned(`no longer hooks of the chart: ${listFields(kept)}; to delete them, set prune: true`);
  if (mode === 'plan' || forgotten.length === 0) return;
  await editProgress(record, (progress) => {
    for (const key of forgotten) setEntry(progress.objects, key, undefined);
  });
}
