import { describeObject, type ResolvedManifest } from '../apply/resolve-manifests.js';
import { annotationList, HOOK_ANNOTATION, type FoundHook, type HookPhase } from '../manifest/helm-hook.js';
import type { InputProblemCollector } from '../manifest/input-problems.js';
import type { Manifest } from '../manifest/manifests.js';
import { inHookOrder } from './hook.js';

/** The progress of every hook must fit in the record. */
const MAX_HOOKS_PER_PHASE = 200;

export type HookAction = 'install' | 'upgrade';

/** The hooks of one rendered chart. */
export interface ChartHooks {
  /** The hooks to run before and after the manifests, in order. Both are empty unless the bundle has `helm.hooks`. */
  readonly pre: readonly ResolvedManifest[];
  readonly post: readonly ResolvedManifest[];
  /** Every hook of any type, including the skipped ones. */
  readonly found: readonly FoundHook[];
}

export function hookTypesOf({ object }: Manifest): string[] {
  return annotationList(object, HOOK_ANNOTATION);
}

/**
 * Validates and sorts the hooks of one phase. Each phase is resolved alone, because a chart may give one name to
 * different hooks of different phases. Errors go to `inputProblems`.
 */
export async function resolvePhase(
  phase: HookPhase,
  { hooks, manifests }: { hooks: readonly Manifest[]; manifests: readonly ResolvedManifest[] },
  resolve: (hooks: readonly Manifest[]) => Promise<ResolvedManifest[]>,
  inputProblems: InputProblemCollector,
): Promise<ResolvedManifest[]> {
  const ofPhase = hooks.filter((hook) => hookTypesOf(hook).includes(phase));
  if (ofPhase.length > MAX_HOOKS_PER_PHASE)
    throw new Error(`the chart has more than ${MAX_HOOKS_PER_PHASE} ${phase} hooks; split the bundle`);
  const resolved = await resolve(ofPhase);
  const manifestKeys = new Set(manifests.map(({ key }) => key));
  for (const { key, resource, name, positionOf } of resolved) {
    if (!manifestKeys.has(key)) continue;
    const message = `${describeObject(resource.kind, name)} is both a ${phase} hook and an ordinary manifest; rename one`;
    inputProblems.addError({ position: positionOf(['metadata', 'name']), message });
  }
  return inHookOrder(resolved);
}
