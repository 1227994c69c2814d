// Which fields an update would change. A server of another version may drop or fill in fields of a status. Those are
// remembered in the record, so that a restart does not send them again.
import { EVERY, formatPath, type FieldPath } from '../../json/path.js';
import { entries, equal, isObject, own, type Json } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { Write } from '../write.js';

const MAX_UNSTORED = 100;

interface Mismatch {
  readonly field: string;
  /** Set if only one side has the field. */
  readonly only?: 'wanted' | 'live';
}

function isBlank(value: Json | undefined): boolean {
  return (
    value === undefined ||
    value === null ||
    (Array.isArray(value) ? value.length === 0 : isObject(value) && entries(value).length === 0)
  );
}

function mismatches(wanted: Json | undefined, live: Json | undefined, path: FieldPath = []): Mismatch[] {
  if (equal(wanted, live) || (isBlank(wanted) && isBlank(live))) return [];
  if (isObject(wanted) && isObject(live)) {
    return Object.keys({ ...wanted, ...live }).flatMap((key) =>
      mismatches(own(wanted, key), own(live, key), [...path, key]),
    );
  }
  if (Array.isArray(wanted) && Array.isArray(live) && wanted.length === live.length) {
    return wanted.flatMap((item, index) => mismatches(item, live[index], [...path, EVERY]));
  }
  return [{ field: formatPath(path), only: isBlank(live) ? 'wanted' : isBlank(wanted) ? 'live' : undefined }];
}

/** The form in which the record stores a mismatch. */
const entryOf = ({ field, only }: Mismatch): string => `${only ?? 'value'} ${field}`;

/** The fields that a write would change. If there are none, it need not be sent. */
export function changedFields(write: Write, unstored: readonly string[] = []): string[] {
  if (write.do !== 'update') return [write.do === 'bind' ? 'spec.nodeName' : 'metadata.deletionTimestamp'];
  const changed = mismatches(write.next, write.object).filter((one) => !unstored.includes(entryOf(one)));
  return [...new Set(changed.map(({ field }) => field))];
}

/**
 * The unstored fields of a resource, revised after a status write. Such a field is still sent along with other
 * changes, so it leaves the list once the server stores it.
 */
export function revisedUnstored(
  known: readonly string[],
  { object, next }: { object: KubeObject; next: KubeObject },
  stored: KubeObject,
): string[] {
  const sent = mismatches(next, object).map(entryOf);
  const notStored = mismatches(next.status, stored.status, ['status']).filter(({ only }) => only !== undefined);
  const revised = new Set([...known.filter((entry) => !sent.includes(entry)), ...notStored.map(entryOf)]);
  return [...revised].sort().slice(0, MAX_UNSTORED);
}
