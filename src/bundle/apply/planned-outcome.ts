import type { Outcome } from '../../converge/outcome.js';
import { formatPath } from '../../json/path.js';
import { describeObject, type ResolvedManifest } from './resolve-manifests.js';

/** What a plan says of an object that the server cannot judge yet, because something that it needs is only planned. */
export function plannedOutcome(outcome: Outcome, needed: ResolvedManifest): Outcome {
  const fields = [...new Set(outcome.differences.map(({ path }) => formatPath(path)))].sort();
  const caveat = `the server cannot check it before ${describeObject(needed.resource.kind, needed.name)} is applied`;
  const change = outcome.live
    ? ({ action: 'patch', fields, reason: `the source has changed; ${caveat}` } as const)
    : ({ action: 'create', fields: [], reason: `it does not exist; ${caveat}` } as const);
  return { ...outcome, problems: [], change: { ...change, consequences: [] } };
}
