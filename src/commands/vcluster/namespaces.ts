import * as z from 'zod';
import { hostNamespacesSchema } from '../../config/host-namespaces-schema.js';
import type { JsonObject } from '../../json/value.js';
import type { ValuesKey } from './values.js';

/** Returns the pattern for all namespaces that gives the same host names as this mapping, if there is one. */
function patternFor(from: string, to: string): string | undefined {
  if (!from.includes('*') || !to.includes(from)) return undefined;
  const pattern = to.replace(from, '*');
  return hostNamespacesSchema.safeParse({ pattern }).success ? pattern : undefined;
}

/** Converts `sync.toHost.namespaces`. vcluster replaces `${name}` in a mapping with its own name. */
export function hostNamespacesOf(key: ValuesKey, tenantName: string): JsonObject | undefined {
  if (key.at('enabled').flag() !== true) {
    key.markDisabled();
    return undefined;
  }
  const withName = (text = ''): string => text.replaceAll('${name}', tenantName);
  const mappings = key
    .at('mappings', 'byName')
    .children()
    .map((mapping) => ({ mapping, pattern: patternFor(withName(mapping.name), withName(mapping.text())) }));
  const pattern = mappings.find((one) => one.pattern !== undefined)?.pattern;
  if (pattern === undefined) {
    key.omit(`it needs a pattern with a fixed start; add mappings.byName: { '*': ${tenantName}-* }`);
    return undefined;
  }
  for (const { mapping } of mappings.filter((one) => one.pattern !== pattern))
    mapping.omit(`a tenant has one pattern for all its namespaces, which is ${pattern}`);
  key.at('mappingsOnly').omitIfOn('every namespace of the tenant can get a host namespace');
  return { pattern, labels: key.at('extraLabels').take(z.record(z.string(), z.string())) };
}
