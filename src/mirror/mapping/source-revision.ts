// A new copy is annotated with the resourceVersion of its source. After a restart, this tells vcsync a revision that
// the tenant's cluster has already reached. The value is `v1 REVISION`, followed by the record's `revisionsResetAt` if
// that is set. `vcsync resume` sets that time when it accepts an older or another cluster, which invalidates earlier
// values.
import type { RecordState } from '../../converge/record/record.js';
import { textAt, withValueAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { NameMapper } from './name-mapper.js';

const SOURCE_REVISION = 'vcsync.io/source-revision';
const FORMAT = 'v1';

export function withSourceRevision(
  copy: KubeObject,
  source: KubeObject,
  record: Pick<RecordState, 'revisionsResetAt'>,
): KubeObject {
  const value = [FORMAT, source.metadata.resourceVersion, record.revisionsResetAt].join(' ').trimEnd();
  return withValueAt(copy, ['metadata', 'annotations', SOURCE_REVISION], value);
}

/**
 * Returns the revision in a copy's annotation, if it is still valid. A copy that was made for another host namespace
 * has none that is valid, because its source is in another cluster.
 */
export function sourceRevisionOf(copy: KubeObject, mapper: NameMapper, record: RecordState): string | undefined {
  const [format, revision, time] = textAt(copy.metadata.annotations, SOURCE_REVISION)?.split(' ') ?? [];
  return format === FORMAT && time === record.revisionsResetAt && !mapper.otherHostNamespaceOf(copy)
    ? revision
    : undefined;
}
