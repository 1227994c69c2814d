// Translates objects with no server, for tables and property tests.
import { toHostOptionsSchema } from '../../src/config/mirror-schema.js';
import { configSchema } from '../../src/config/schema.js';
import { translatedName } from '../../src/mirror/mapping/names.js';
import { syncSpecsToHost } from '../../src/mirror/mapping/sync-spec.js';
import { translate } from '../../src/mirror/mapping/translate.js';

export function tenantWith(rest: object) {
  const tenant = { name: 'team-a', kubeconfig: 'team.yaml', hostNamespace: 'tenants', preset: 'workloads', ...rest };
  return configSchema.parse({ apiVersion: 'vcsync.io/v1alpha1', kind: 'Config', tenants: [tenant] }).tenants[0]!;
}

/** Returns the copy as JSON, and the fields that the owner is told about. `objects` are the tenant's other objects. */
export function translated(tenant: any, kind: any, source: any, { objects = [], copy, needs }: any = {}) {
  const syncSpec = syncSpecsToHost(tenant, kind, toHostOptionsSchema.parse({}))[0]!;
  const reported: string[] = [];
  const report = (field: string) => void reported.push(field);
  const inNamespace = (resource: any, namespace: string) =>
    objects
      .filter((object: any) => object.kind === resource.kind && object.metadata.namespace === namespace)
      .map((object: any) => ({ source: object }));
  const context: any = {
    tenant,
    source,
    copy,
    needs,
    mapper: syncSpec.mapper,
    refer: (_: unknown, name: any) => ({ name: translatedName(tenant.name, name) }),
    problems: { warn: report, refusePart: report },
    cache: {
      mapperOf: () => syncSpec.mapper,
      dependOnAll: () => undefined,
      isImported: () => false,
      counterpartsInNamespace: inNamespace,
      counterpart: (resource: any, { namespace, name }: any) =>
        inNamespace(resource, namespace).find((one: any) => one.source.metadata.name === name) ?? {},
    },
  };
  const result = translate(syncSpec, context)?.atCreation;
  return { copy: result && JSON.parse(JSON.stringify(result)), reported };
}
