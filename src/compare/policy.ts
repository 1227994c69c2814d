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
  /** Never compared. */
  readonly ignored: readonly FieldPath[];
}

export function liesIn(paths: readonly FieldPath[], steps: readonly Step[]): boolean {
  if (paths.length === 0) return false;
  const path = pathOf(steps);
  return paths.some((outer) => within(path, outer));
}
