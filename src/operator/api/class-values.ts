import { at, entries, isObject, own, put, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { ObjectName } from '../../kube/object.js';
import { parsePlainUrl, PLAIN_URL_RULE } from './allowed-url.js';
import { tenantId } from './identity.js';
import { refusal, schemaRefusal, type Refusal } from './refusal.js';
import { tenantClassSpecSchema, type TenantClass } from './tenant-class.js';

export const PATTERN_PATH = ['tenant', 'hostNamespaces', 'pattern'] as const;

/** The values that a class may not set, each with the reason. */
const RESERVED_VALUES = {
  'tenant.name': 'each Tenant gets a name of its own',
  fullnameOverride: "the Tenant's name is the release's name",
  enabled: 'a Tenant is always installed',
  sleep: "a Tenant's spec.sleep decides that",
  'uninstall.deleteData': "a Tenant's spec.deletionPolicy decides that",
  'uninstall.keepWorkloads': 'deleting a Tenant always stops its Pods',
};

/** What the chart's values.yaml has for these values. A class may be a copy of that file. */
const RESERVED_DEFAULTS: Partial<Record<string, Json>> = { 'tenant.name': '', fullnameOverride: '', enabled: true };

/** An ID of fixed length after a fixed text: no Tenant's pattern can then match a host namespace of another. */
const DISTINCT_PATTERN = /^[-a-z0-9]*\$\(TENANT_ID\)/;

/** Merges as Helm merges values files: maps key by key, and anything else replaces. A null stays, for Helm to act on. */
export function mergeValues(...layers: readonly JsonObject[]): JsonObject {
  const merged: JsonObject = {};
  for (const [key, value] of layers.flatMap(entries)) {
    const earlier = own(merged, key);
    put(merged, key, isObject(earlier) && isObject(value) ? mergeValues(earlier, value) : value);
  }
  return merged;
}

/** Replaces the placeholders in every string of a class's values. Each replacement is a DNS label. */
export function withPlaceholders(values: JsonObject, tenant: ObjectName): JsonObject {
  const texts = { NAME: tenant.name, NAMESPACE: tenant.namespace ?? '', ID: tenantId(tenant) };
  const fill = (value: Json): Json => {
    if (typeof value === 'string')
      return value.replace(/\$\(TENANT_(NAME|NAMESPACE|ID)\)/g, (_, key: keyof typeof texts) => texts[key]);
    if (Array.isArray(value)) return value.map(fill);
    return isObject(value) ? Object.fromEntries(entries(value).map(([key, item]) => [key, fill(item)])) : value;
  };
  return fill(values) as JsonObject;
}

function valuesProblem(values: JsonObject): string | undefined {
  for (const [path, reason] of Object.entries(RESERVED_VALUES)) {
    const value = at(values, ...path.split('.'));
    if (value !== undefined && value !== (RESERVED_DEFAULTS[path] ?? false))
      return `${path} cannot be set, because ${reason}; remove it`;
  }
  const pattern = textAt(values, ...PATTERN_PATH);
  if (pattern !== undefined && !DISTINCT_PATTERN.test(pattern))
    return `${PATTERN_PATH.join('.')} would let Tenants share host namespaces; write one such as t-$(TENANT_ID)-*`;
  return undefined;
}

/** Finds a fault of the class itself. Each of its Tenants is then refused, and stays as it is installed. */
export function classRefusal({ metadata, spec = {} }: TenantClass): Refusal | undefined {
  const invalid = (problem: string): Refusal => refusal('InvalidClass', `the TenantClass ${metadata.name}: ${problem}`);
  const ofSchema = schemaRefusal('InvalidClass', tenantClassSpecSchema, spec, ['spec']);
  if (ofSchema) return invalid(ofSchema.message);
  const { values = {}, allow = {} } = spec;
  const layers = [
    ['spec.values', values] as const,
    ...(['versions', 'sizes'] as const).flatMap((key) =>
      Object.entries(allow[key] ?? {}).map(([name, layer]) => [`spec.allow.${key}.${name}`, layer] as const),
    ),
  ];
  for (const [field, layer] of layers) {
    const problem = valuesProblem(layer);
    if (problem !== undefined) return invalid(`${field}.${problem}`);
  }
  const index = allow.bundles?.urls?.findIndex((url) => !parsePlainUrl(url)) ?? -1;
  return index < 0 ? undefined : invalid(`spec.allow.bundles.urls[${index}] ${PLAIN_URL_RULE}`);
}
