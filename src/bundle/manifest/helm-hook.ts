import { textAt, type Json } from '../../json/value.js';

export const HOOK_ANNOTATION = 'helm.sh/hook';

/** The only hook types that vcsync can run. */
const HOOK_PHASES = ['pre-install', 'post-install', 'pre-upgrade', 'post-upgrade'] as const;
export type HookPhase = (typeof HOOK_PHASES)[number];

/** A hook as the chart wrote it. Nothing about it has been validated. */
export interface FoundHook {
  readonly kind: string;
  readonly namespace: string | undefined;
  readonly name: string;
  /** The types that are not run. It is empty if all of them are. */
  readonly skippedTypes: readonly string[];
}

export function isHookPhase(type: string): type is HookPhase {
  return HOOK_PHASES.some((phase) => phase === type);
}

/** Reads an annotation that holds a list. Helm ignores case, and spaces around the commas. */
export function annotationList(object: Json, annotation: string): string[] {
  const items = (textAt(object, 'metadata', 'annotations', annotation) ?? '').split(',');
  return items.map((item) => item.trim().toLowerCase()).filter(Boolean);
}

/** Whether Helm counts the document as a test. `test-success` is the older spelling. */
export function isTestHook(object: Json): boolean {
  return annotationList(object, HOOK_ANNOTATION).some((type) => type === 'test' || type === 'test-success');
}

/** Tells the user how to turn these hook types on, or that vcsync never runs them. */
export function skippedHookAdvice(types: readonly string[]): string {
  return types.some(isHookPhase)
    ? 'to run install and upgrade hooks, set helm.hooks: true in the source of a bundle'
    : 'vcsync runs only install and upgrade hooks';
}
