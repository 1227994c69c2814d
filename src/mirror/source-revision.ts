// A new copy notes the resourceVersion of its source. After a restart, this is how vcsync knows a revision that the
// tenant's cluster has already reached. The value is `v1 REVISION`, or `v1 REVISION TIME` once `vcsync resume` has been
// run, with the time of the last resume. A resume accepts the cluster as it is, and so voids all earlier notes.
import { textAt, withValueAt } from '../json/value.js';
import type { KubeObject } from '../kube/object.js';

const SOURCE_REVISION = 'vcsync.io/source-revision';
const FORMAT = 'v1';

export function withSourceRevision(copy: KubeObject, source: KubeObject, resumedAt: string | undefined): KubeObject {
  const value = [FORMAT, source.metadata.resourceVersion, resumedAt].join(' ').trimEnd();
  return withValueAt(copy, ['metadata', 'annotations', SOURCE_REVISION], value);
}

export function sourceRevisionOf(copy: KubeObject | undefined, resumedAt: string | undefined): string | undefined {
  const [format, revision, time] = textAt(copy?.metadata.annotations, SOURCE_REVISION)?.split(' ') ?? [];
  return format === FORMAT && time === resumedAt ? revision : undefined;
}
