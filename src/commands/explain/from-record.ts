import { FROM_HOST, TO_HOST } from '../../mirror/kinds/catalog.js';
import { findKindBySpelling } from '../../mirror/kinds/resource-spellings.js';
import { apiVersionOf, keyOf, nameOfKey, resourceName } from '../../kube/object.js';
import { describeRecordedProblem, recordedProblemsOf } from '../recorded.js';
import type { ReleaseTarget } from '../target.js';
import type { Explanation } from './schema.js';

/**
 * Tells what the records on the host hold about one object. Only the tenant's cluster can resolve a resource that
 * vcsync has no kind for, so such an object is looked up by its name alone.
 */
export async function explainFromRecord(
  release: ReleaseTarget,
  { spelling, key, outage }: { spelling: string; key: string; outage: string },
): Promise<Explanation> {
  const resource = findKindBySpelling([...TO_HOST, ...FROM_HOST], spelling)?.resource;
  const written = nameOfKey(key);
  const inNamespace = { namespace: written.namespace ?? 'default', name: written.name };
  const name = resource?.namespaced ? inNamespace : written;
  const keys = [keyOf(name), keyOf(inNamespace)];
  const { records, errors } = await release.readRecords();
  const problems = recordedProblemsOf(records ?? []).filter(
    (one) => keys.includes(one.object) && (!resource || one.resource.split(':').includes(resourceName(resource))),
  );
  const notes = problems.map(describeRecordedProblem);
  if (records && notes.length === 0) notes.push('the syncer has recorded no problem with this object');
  return {
    tenant: release.tenant,
    apiVersion: resource ? apiVersionOf(resource) : '',
    kind: resource?.kind ?? spelling,
    ...name,
    state: 'unknown',
    reason: 'the clusters cannot be compared now',
    brake: release.summary.brake,
    waitsFor: [],
    fields: [],
    differences: [],
    references: [],
    companions: [],
    notes,
    warnings: [],
    errors: [outage, ...errors],
  };
}
