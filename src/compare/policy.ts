import { parsePaths, within, type FieldPath } from '../json/path.js';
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

const MARKED_MAPS = parsePaths(
  'metadata.labels',
  'metadata.annotations',
  'spec.template.metadata.annotations',
  'spec.jobTemplate.spec.template.metadata.annotations',
);
const OUR_KEY = /^(?:[^/]*\.)?vcsync\.io\//;

/** Whether the field is a label or an annotation of vcsync's own. */
export function isMark(steps: readonly Step[]): boolean {
  const key = steps.at(-1);
  return typeof key === 'string' && OUR_KEY.test(key) && liesIn(MARKED_MAPS, steps);
}

export function mayHoldMarks(steps: readonly Step[]): boolean {
  const path = pathOf(steps);
  return MARKED_MAPS.some((map) => within(map, path));
}

export function liesIn(paths: readonly FieldPath[], steps: readonly Step[]): boolean {
  if (paths.length === 0) return false;
  const path = pathOf(steps);
  return paths.some((outer) => within(path, outer));
}
