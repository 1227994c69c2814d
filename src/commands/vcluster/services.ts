import { fromHostOptionsSchema } from '../../config/mirror-schema.js';
import type { JsonObject } from '../../json/value.js';
import { serviceMappingProblem } from '../../mirror/kinds/services/import/mapping-problem.js';
import type { ValuesKey } from './values.js';

/** Converts `networking.replicateServices`. A host Service with no namespace is in vcluster's own namespace. */
export function importedServicesOf(key: ValuesKey, hostNamespace: string): JsonObject | undefined {
  key.at('toHost').omit("every Service of the tenant has a copy on the host; vcsync name prints the copy's name");
  const mappings: Record<string, string> = {};
  for (const item of key.at('fromHost').items()) {
    const [written = '', to = ''] = [item.at('from').text(), item.at('to').text()];
    const from = written.includes('/') ? written : `${hostNamespace}/${written}`;
    const problem = serviceMappingProblem({ ...mappings, [from]: to });
    if (!fromHostOptionsSchema.safeParse({ mappings: { [from]: to } }).success)
      item.omit('a mapping goes from NAMESPACE/NAME to NAMESPACE/NAME');
    else if (from in mappings) item.omit(`a host Service has one name in the tenant, and ${from} has one already`);
    else if (problem === undefined) mappings[from] = to;
    else item.omit(`fromHost.services ${problem}`);
  }
  return Object.keys(mappings).length > 0 ? { mappings } : undefined;
}
