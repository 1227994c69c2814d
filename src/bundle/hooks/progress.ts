import type { RecordState } from '../../converge/record/record.js';
import type { HookAttempt, HookProgress } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import type { ResolvedManifest } from '../apply/resolve-manifests.js';
import type { HookAction } from './chart-hooks.js';
import { runsToCompletion } from './hook.js';

/** A bundle that has applied objects without ever running hooks counts as installed. */
export function progressOf({ runs, inventory }: RecordState): HookProgress {
  return runs?.hooks ?? { version: 1, isInstalled: Object.keys(inventory).length > 0, objects: {} };
}

/** A release keeps the action that it was started with, so that it always renders the same manifests. */
export function actionFor(state: RecordState, releaseId: string): HookAction {
  const { release, isInstalled } = progressOf(state);
  if (release?.id === releaseId) return release.action;
  return isInstalled ? 'upgrade' : 'install';
}

export async function editProgress(record: RecordStore, edit: (progress: HookProgress) => void): Promise<void> {
  await record.update((draft) => {
    if (!draft.runs) throw new Error("the bundle's record has lost its runs; the next run starts them again");
    edit((draft.runs.hooks = progressOf(draft)));
  });
}

/** The template and the kind of a hook. They stay the same when a chart gives the hook a random name. */
export function originOf({ positionOf, resource }: ResolvedManifest): string {
  return `${resource.kind} ${positionOf([]).file}`;
}

/**
 * Finds the recorded attempt of each hook of a phase. A Job or a Pod with a random name has another name in each
 * render, so it is paired with an attempt from the same template whose name the chart no longer has.
 */
export function pairAttempts(
  hooks: readonly ResolvedManifest[],
  attempts: readonly HookAttempt[],
): Map<ResolvedManifest, HookAttempt> {
  const renamed = attempts.filter(({ key }) => !hooks.some((hook) => hook.key === key));
  const pairs = new Map<ResolvedManifest, HookAttempt>();
  for (const hook of hooks) {
    let attempt = attempts.find(({ key }) => key === hook.key);
    const index = renamed.findIndex(({ origin }) => origin === originOf(hook));
    if (!attempt && index >= 0 && runsToCompletion(hook.resource)) [attempt] = renamed.splice(index, 1);
    if (attempt) pairs.set(hook, attempt);
  }
  return pairs;
}
