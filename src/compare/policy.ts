import { within, type FieldPath } from '../json/path.js';
import { pathOf, type Step } from './steps.js';

export interface ComparePolicy {
  /**
   * A `copy` keeps what others append to its lists, and loses a dropped field whoever holds it now.
   * A `manifest` says all of each list, and leaves a dropped field to a manager that has taken it over.
   */
  readonly style: 'copy' | 'manifest';
  /** Where a field that another writer added is drift. */
  readonly whole: readonly FieldPath[];
  /** Never compared, but for our own labels and annotations inside them. */
  readonly ignored: readonly FieldPath[];
}

/** Whether the field is one of our labels or annotations, or holds them. */
function holdsMarks([top, map, key]: FieldPath): boolean {
  if (top !== 'metadata' || map === undefined) return top === 'metadata';
  const isOurs = key === undefined || (typeof key === 'string' && key.startsWith('vcsync.io/'));
  return isOurs && (map === 'labels' || map === 'annotations');
}

export function isIgnored({ ignored }: ComparePolicy, steps: readonly Step[]): boolean {
  return liesIn(ignored, steps) && !holdsMarks(pathOf(steps));
}

export function liesIn(paths: readonly FieldPath[], steps: readonly Step[]): boolean {
  if (paths.length === 0) return false;
  const path = pathOf(steps);
  return paths.some((outer) => within(path, outer));
}
