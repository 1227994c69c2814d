import { at, entries, listAt } from '../json/value.js';
import type { YamlDocument } from '../yaml/documents.js';
import type { InputProblem } from '../yaml/input-error.js';

const REASON =
  'has no effect with hostNamespaces, where namespaced objects keep their names and others are translated by default; remove it';

/** Finds each `naming: translate` of a tenant with `hostNamespaces`. It reads the YAML, which has no defaults yet. */
export function namingProblems({ value, positionOf }: YamlDocument): InputProblem[] {
  return listAt(value, 'tenants').flatMap((tenant, index) =>
    entries(at(tenant, 'hostNamespaces') ? at(tenant, 'toHost') : undefined)
      .filter(([, options]) => at(options, 'naming') === 'translate')
      .map(([resource]) => ({
        position: positionOf(['tenants', index, 'toHost', resource, 'naming']),
        message: `tenants[${index}].toHost.${resource}.naming: translate ${REASON}`,
      })),
  );
}
