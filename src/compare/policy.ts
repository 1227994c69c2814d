import { parsePaths, within, type FieldPath } from '../json/path.js';
import { pathOf, type PathStep } from './path-steps.js';

export interface ComparePolicy {
  /**
   * For a `copy`, items that others append to a list are kept, and a field that the source drops is always removed. For
   * a `manifest`, appended items are drift, and a dropped field is kept if another manager has taken it over.
   */
  readonly style: 'copy' | 'manifest';
  /** The paths under which any field that another manager adds is drift. */
  readonly fullyOwned: readonly FieldPath[];
  /** The paths that are not compared, except for vcsync's own labels and annotations under them. */
  readonly ignored: readonly FieldPath[];
}

const LABEL_AND_ANNOTATION_PATHS = parsePaths(
  'metadata.labels',
  'metadata.annotations',
  'spec.template.metadata.annotations',
  'spec.jobTemplate.spec.template.metadata.annotations',
);
const OUR_KEY = /^(?:[^/]*\.)?vcsync\.io\//;

/** Whether the field is a label or an annotation of vcsync's own. */
export function isVcsyncMetadata(steps: readonly PathStep[]): boolean {
  const key = steps.at(-1);
  return typeof key === 'string' && OUR_KEY.test(key) && isUnderAny(LABEL_AND_ANNOTATION_PATHS, steps);
}

export function mayContainVcsyncMetadata(steps: readonly PathStep[]): boolean {
  const path = pathOf(steps);
  return LABEL_AND_ANNOTATION_PATHS.some((map) => within(map, path));
}

export function isUnderAny(paths: readonly FieldPath[], steps: readonly PathStep[]): boolean {
  if (paths.length === 0) return false;
  const path = pathOf(steps);
  return paths.some((outer) => within(path, outer));
}
