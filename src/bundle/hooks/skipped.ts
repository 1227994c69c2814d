import type { SkippedHooks } from '../../converge/record/runs.js';
import { equal } from '../../json/value.js';
import { skippedHookAdvice, type FoundHook } from '../manifest/helm-hook.js';

const MAX_NAMED_HOOKS = 20;
const MAX_TYPES = 10;
const MAX_TEXT_LENGTH = 100;

/** Summarizes the skipped hooks for the history. Returns undefined if there are none. */
export function skippedHooksOf(found: readonly FoundHook[]): SkippedHooks | undefined {
  const skipped = found.filter(({ skippedTypes }) => skippedTypes.length > 0);
  const short = (text: string): string => text.slice(0, MAX_TEXT_LENGTH);
  const hooks = skipped.slice(0, MAX_NAMED_HOOKS).map(({ kind, name, skippedTypes }) => ({
    kind: short(kind),
    name: short(name),
    types: skippedTypes.slice(0, MAX_TYPES).map(short),
  }));
  return skipped.length > 0 ? { count: skipped.length, hooks } : undefined;
}

/** Names are not compared, because many charts give a hook a random name or put their version in it. */
export function isAlreadyReported(current: SkippedHooks, earlier: SkippedHooks | undefined): boolean {
  const withoutNames = ({ hooks }: SkippedHooks): string[] =>
    hooks.map(({ kind, types }) => [kind, ...types].join()).sort();
  return current.count === earlier?.count && equal(withoutNames(current), withoutNames(earlier));
}

/** The advice comes first, so that it is still there if the message is shortened. */
export function describeSkippedHooks({ count, hooks }: SkippedHooks): string {
  const named = hooks.map(({ kind, name, types }) => `${kind} ${name} (${types.join(', ')})`).join(', ');
  const more = count > hooks.length ? ` and ${count - hooks.length} more` : '';
  return `skipped Helm hooks (${skippedHookAdvice(hooks.flatMap(({ types }) => types))}): ${named}${more}`;
}
