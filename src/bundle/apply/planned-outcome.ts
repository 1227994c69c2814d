import type { Outcome } from '../../converge/outcome.js';
import { formatPath } from '../../json/path.js';
import { describeObject, type ResolvedManifest } from './resolve-manifests.js';

/** The planned outcome for an object that a dry run cannot check, because its dependency does not exist yet. */
export function plannedOutcome(outcome: Outcome, needed: ResolvedManifest): Outcome {
  const fields = [...new Set(outcome.differences.map(({ path }) => formatPath(path)))].sort();
  const caveat = `the server cannot check it before ${describeObject(needed.resource.kind, needed.name)} is applied`;
  const change = outcome.live
    ? ({ action: 'patch', fields, reason: `the source has changed; ${caveat}` } as const)
    : ({ action: 'create', fields: [], reason: `it does not exist; ${caveat}` } as const);
  return { ...outcome, problems: [], change: { ...change, consequences: [] } };
}
