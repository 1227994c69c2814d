import { MEMBER_ANNOTATION } from '../bundle/ownership-marks.js';
import { PLAIN_NAME_ANNOTATION } from '../converge/names.js';
import { formatPath } from '../json/path.js';
import { HOST_NAMESPACE_MARK, RESOURCE_MARK } from '../mirror/mapping/marking-mapper.js';
import { NAME_MARK, NAMESPACE_MARK, UID_MARK } from '../mirror/mapping/names.js';

const OWNERSHIP_FIELDS = new Set(
  [
    NAME_MARK,
    NAMESPACE_MARK,
    UID_MARK,
    RESOURCE_MARK,
    HOST_NAMESPACE_MARK,
    MEMBER_ANNOTATION,
    PLAIN_NAME_ANNOTATION,
  ].map((key) => formatPath(['metadata', 'annotations', key])),
);

/**
 * The changed fields that a text report lists. The user did not write vcsync's ownership annotations, so they are left
 * out. If nothing else changes they are listed, because they are then the only reason for the write.
 */
export function shownFields<T>(changed: readonly T[], pathOf: (field: T) => string): readonly T[] {
  const others = changed.filter((field) => !OWNERSHIP_FIELDS.has(pathOf(field)));
  return others.length > 0 ? others : changed;
}
