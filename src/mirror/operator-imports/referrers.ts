// What a `fromHost` reference adds to the plan of its referrer. The referrer gets the Events, since the import may not exist.
import type { Problem } from '../../converge/record/record.js';
import { DEPENDENCY_DEADLINE_MS } from '../../converge/report/reporter.js';
import { formatPath } from '../../json/path.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import type { KindSync } from '../kind.js';
import { secrets, withoutHelmOwner } from '../kinds/config-data.js';
import type { SyncContext } from '../sync-context.js';
import { refuseAll, type FieldRefusal } from '../untranslatable.js';
import { importabilityOf, type Importability } from './originals.js';
import { nameProblem, namesAskedFor, namesWrittenIn, type FromHostReference } from './references.js';

interface ImportRequestState {
  readonly field: string;
  readonly kind: string;
  readonly name: ObjectName;
  readonly importability: Importability['is'];
  readonly problem: Problem | undefined;
}

function requestStates(
  reference: FromHostReference,
  names: readonly ObjectName[],
  context: SyncContext,
): ImportRequestState[] {
  const { source, mapper, cache, tenant } = context;
  const { resource, ownerAnnotation, path } = reference;
  // An object that was left by an earlier copy of this name may be used again, also before the new copy exists.
  const copy = context.copy?.metadata ?? mapper.copyOf(source.metadata);
  return names.flatMap((name) => {
    const request = cache.importRequest(resource, name);
    if (!request) return [];
    const referrers = [...request.referrers, { key: '', copy, ownerAnnotation }];
    const importability = importabilityOf({ ...request, referrers }, tenant.name, resource).is;
    return [{ field: formatPath(path), kind: resource.kind, name, importability, problem: request.problem }];
  });
}

/**
 * The host's API server may prune the reference's namespace, or its operator may ignore it. So each name is also
 * checked in the referrer's own namespace.
 */
function refusalsOfReference(reference: FromHostReference, context: SyncContext): FieldRefusal[] {
  const { source } = context;
  const names = namesWrittenIn(source, reference);
  const reasons = names.flatMap((name) => nameProblem(name) ?? []);
  if (reasons.length > 0) return reasons.map((reason) => ({ field: formatPath(reference.path), reason }));
  const { namespace } = source.metadata;
  const inOwnNamespace = names.flatMap((one) =>
    namespace && one.namespace !== namespace ? [{ namespace, name: one.name }] : [],
  );
  return requestStates(reference, [...names, ...inOwnNamespace], context).flatMap(refusalsFor);
}

/** The operator would overwrite the object at that name, and could then tie it to the referrer's copy. */
function refusalsFor({ field, kind, name: { name }, importability }: ImportRequestState): FieldRefusal[] {
  if (importability === 'absent' || importability === 'importable') return [];
  const reason = {
    reserved: `the name ${name} is reserved on the host; choose another name`,
    managedByVcsync: `the ${kind} ${name} on the host is managed by vcsync, and the host's operator would overwrite it; choose another name, or delete your own ${kind} of that name`,
    notOwnedByReferrer: `the host already has a ${kind} ${name} that was not created for this object; choose another name, or ask the platform team to delete it`,
  }[importability];
  return [{ field, reason }];
}

/** A short wait is normal, so it gets no Event. `status` and `explain` show it from the start. */
function reportMissingImport(state: ImportRequestState, copy: KubeObject, context: SyncContext): void {
  const { field, kind, name, importability, problem } = state;
  const { problems, needs, nowMs, isDryRun } = context;
  if (importability === 'importable' && problem)
    problems.warn(
      field,
      problem.state === 'conflict'
        ? `the host's ${kind} is not imported, because this cluster has its own ${kind} ${name.name}; delete that one, or choose another name`
        : `the host's ${kind} cannot be imported as ${name.name}: ${problem.message}`,
    );
  if (importability !== 'absent') return;
  const leftMs = Date.parse(copy.metadata.creationTimestamp ?? '') + DEPENDENCY_DEADLINE_MS - nowMs;
  if (leftMs > 0 && !isDryRun) needs.requeueAfter(leftMs);
  else
    problems.warn(
      field,
      `waiting for the host's operator to create the ${kind} ${name.name}; if it does not appear, read this object's status`,
    );
}

export function withFromHostReferences(kind: KindSync, references: readonly FromHostReference[]): KindSync {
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
      refuseAll(references.flatMap((reference) => refusalsOfReference(reference, context)));
      const copy = withoutHelmOwner(object);
      return kind.toHost ? kind.toHost(copy, context) : copy;
    },
    toVirtual(source, copy, context) {
      const states = references.flatMap((one) => requestStates(one, namesAskedFor(source, one), context));
      for (const state of states) reportMissingImport(state, copy, context);
      return kind.toVirtual?.(source, copy, context) ?? [];
    },
  };
}
