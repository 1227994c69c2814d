// What a `fromHost` reference adds to the plan of its referrer. The referrer gets the Events, since the import may not exist.
import { DEPENDENCY_DEADLINE_MS } from '../../converge/report/reporter.js';
import { formatPath } from '../../json/path.js';
import { withValueAt } from '../../json/value.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import type { KindSync } from '../kind.js';
import { secrets } from '../kinds/config-data.js';
import type { SyncContext } from '../sync-context.js';
import { refuseAll, type FieldRefusal } from '../untranslatable.js';
import { verdictOn, type Verdict } from './originals.js';
import { namesAskedFor, type FromHostReference } from './references.js';

interface AskedObject {
  readonly field: string;
  readonly kind: string;
  readonly name: ObjectName;
  readonly verdict: Verdict['is'];
  readonly hasConflict: boolean;
}

function askedObjects(references: readonly FromHostReference[], context: SyncContext): AskedObject[] {
  const { source, mapper, cache, tenant } = context;
  // An object that was left by an earlier copy of this name may be used again, also before the new copy exists.
  const copy = context.copy?.metadata ?? mapper.copyOf(source.metadata);
  return references.flatMap((reference) =>
    namesAskedFor(source, reference).flatMap((name) => {
      const { resource, ownerAnnotation, path } = reference;
      const object = cache.operatorObject(resource, name);
      if (!object) return [];
      const referrers = [...object.referrers, { key: '', copy, ownerAnnotation }];
      const verdict = verdictOn({ ...object, referrers }, tenant.name, resource).is;
      return [{ field: formatPath(path), kind: resource.kind, name, verdict, hasConflict: object.hasConflict }];
    }),
  );
}

/** The operator would overwrite the object at that name, and could then tie it to the referrer's copy. */
function refusalsFor({ field, kind, name: { name }, verdict }: AskedObject): FieldRefusal[] {
  if (verdict === 'absent' || verdict === 'importable') return [];
  const reason = {
    reserved: `the name ${name} is reserved on the host; choose another name`,
    taken: `the ${kind} ${name} on the host is managed by vcsync, and the host's operator would overwrite it; choose another name, or delete your own ${kind} of that name`,
    untied: `the host already has a ${kind} ${name} that was not created for this object; choose another name, or ask the platform team to delete it`,
  }[verdict];
  return [{ field, reason }];
}

/** A short wait is normal, so it gets no Event. `status` and `explain` show it from the start. */
function reportMissingImport(asked: AskedObject, copy: KubeObject, context: SyncContext): void {
  const { field, kind, name, verdict, hasConflict } = asked;
  const { problems, needs, nowMs, isDryRun } = context;
  if (verdict === 'importable' && hasConflict)
    problems.warn(
      field,
      `the host's ${kind} is not imported, because this cluster has its own ${kind} ${name.name}; delete that one, or choose another name`,
    );
  if (verdict !== 'absent') return;
  const leftMs = Date.parse(copy.metadata.creationTimestamp ?? '') + DEPENDENCY_DEADLINE_MS - nowMs;
  if (leftMs > 0 && !isDryRun) needs.requeueAfter(leftMs);
  else
    problems.warn(
      field,
      `waiting for the host's operator to create the ${kind} ${name.name}; if it does not appear, read this object's status`,
    );
}

export function asReferrer(kind: KindSync, references: readonly FromHostReference[]): KindSync {
  const watched = [...new Set(references.map(({ resource }) => resource))];
  return {
    ...kind,
    fromHostReferences: references,
    // An operator can pass labels and annotations on to its Secret, so those that a Secret may not have are left out.
    fields: { ...kind.fields, withheld: [...(kind.fields?.withheld ?? []), ...(secrets.fields?.withheld ?? [])] },
    hostPermissions: [
      ...(kind.hostPermissions ?? []),
      ...watched.map((resource) => ({ resource, verbs: ['get', 'list', 'watch'] })),
    ],
    toHost(object, context) {
      refuseAll(askedObjects(references, context).flatMap(refusalsFor));
      const looksLikeRelease = object.metadata.labels?.owner === 'helm';
      const copy = looksLikeRelease ? withValueAt(object, ['metadata', 'labels', 'owner'], undefined) : object;
      return kind.toHost ? kind.toHost(copy, context) : copy;
    },
    toVirtual(source, copy, context) {
      for (const asked of askedObjects(references, context)) reportMissingImport(asked, copy, context);
      return kind.toVirtual?.(source, copy, context) ?? [];
    },
  };
}
