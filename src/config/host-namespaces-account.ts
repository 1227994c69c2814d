import type { YamlDocument } from '../yaml/documents.js';
import type { InputProblem } from '../yaml/input-error.js';
import type { Config } from './schema.js';

const REASON =
  'must be default with hostNamespaces, because nothing creates another ServiceAccount in each host namespace, and the tenant could create it; remove it, or set it to default';

/** Finds each tenant with `hostNamespaces` that forces a ServiceAccount other than `default`. */
export function forcedAccountProblems({ tenants }: Config, { positionOf }: YamlDocument): InputProblem[] {
  return tenants.flatMap(({ hostNamespaces, isolation }, index) => {
    if (!hostNamespaces || (isolation.force.serviceAccountName ?? 'default') === 'default') return [];
    return {
      position: positionOf(['tenants', index, 'isolation', 'force', 'serviceAccountName']),
      message: `tenants[${index}].isolation.force.serviceAccountName ${REASON}`,
    };
  });
}
