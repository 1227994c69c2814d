// What imported Services mean for the kinds that are mirrored to the host. An import has no copy there.
import { textAt } from '../../../../json/value.js';
import { keyOf, type KubeObject, type ObjectName } from '../../../../kube/object.js';
import type { Translate } from '../../../kind.js';
import type { SyncSpec } from '../../../mapping/sync-spec.js';
import { ENDPOINT_SLICES, ENDPOINTS, SERVICES } from '../../../resources.js';
import type { Refer, SyncContext } from '../../../sync-context.js';
import { translateDnsName } from '../dns-names.js';
import { SERVICE_NAME } from '../endpoints.js';
import { addressesOf, typeOf } from '../service-fields.js';
import { isControlPlaneService } from '../services.js';
import { isMissingService } from './imported-services.js';

/** The sync specs of one tenant's imports. */
export interface ServiceImports {
  readonly services: readonly SyncSpec[];
  readonly endpointSlices: readonly SyncSpec[];
}

/**
 * Whether one of these sync specs manages the object. A label alone proves nothing, since a tenant can set it. An
 * object that has all the marks, at a mapped name, is made equal to the host's or is deleted.
 */
function isManagedBy(syncSpecs: readonly SyncSpec[], object: KubeObject): boolean {
  const { namespace } = object.metadata;
  return syncSpecs.some(
    ({ mapper }) => (mapper.copyNamespace ?? namespace) === namespace && mapper.sourceOf(object) !== undefined,
  );
}

/** Always mirror a Service that has a cluster IP, because the mirror hides unsafe IPs from DNS. */
function isImport(imports: ServiceImports, service: KubeObject | undefined): boolean {
  return service !== undefined && addressesOf(service).length === 0 && isManagedBy(imports.services, service);
}

function tenantService({ cache }: SyncContext, name: ObjectName): KubeObject | undefined {
  return cache.counterpart(SERVICES, name)?.source;
}

/** The import reports the conflict to the platform team. This tells the owner of the Service that has the name. */
function warnOfBlockedImport(imports: ServiceImports, { source, cache, problems }: SyncContext): void {
  for (const { id, from, mapper } of imports.services) {
    const hostName = { namespace: from.namespace, name: from.name ?? source.metadata.name };
    if (keyOf(mapper.copyOf(hostName)) !== keyOf(source.metadata)) continue;
    const onHost = cache.counterpartOfImport(id, hostName)?.source;
    if (onHost && !isMissingService(onHost))
      problems.warn(
        'metadata.name',
        "the platform team shares a Service of the host under this name, and this Service is in its place; to use the host's, delete this one",
      );
  }
}

/** Whether this Service is an import, or an ExternalName Service that names one. */
function leadsToImport(imports: ServiceImports, service: KubeObject | undefined, context: SyncContext): boolean {
  if (!service || isImport(imports, service)) return service !== undefined;
  if (typeOf(service) !== 'ExternalName') return false;
  const targets: ObjectName[] = [];
  const refer: Refer = (_, name) => {
    targets.push(name);
    return name;
  };
  translateDnsName(textAt(service, 'spec', 'externalName') ?? '', { ...context, source: service, refer });
  return targets.some((name) => isImport(imports, tenantService(context, name)));
}

/** On the host, such a reference leads to a copy that does not exist, so a tenant cannot publish a host Service. */
function refuseReferences(imports: ServiceImports, { kind }: SyncSpec, context: SyncContext): void {
  const refused = new Set<string>();
  kind.references?.(context.source, (resource, name) => {
    if (resource === SERVICES && leadsToImport(imports, tenantService(context, name), context))
      refused.add(keyOf(name));
    return name;
  });
  for (const name of refused)
    context.problems.refusePart(
      'spec',
      `the Service ${name} leads to an import from the host, which only Pods can use; name one of your own Services, such as a proxy`,
    );
}

/** Whether the source is an import, or holds the endpoints of one. */
function belongsToImport(imports: ServiceImports, { kind: { resource } }: SyncSpec, context: SyncContext): boolean {
  const { source, problems } = context;
  if (resource === SERVICES) return isImport(imports, source);
  if (resource !== ENDPOINTS && resource !== ENDPOINT_SLICES) return false;
  if (resource === ENDPOINT_SLICES && isManagedBy(imports.endpointSlices, source)) return true;
  const { namespace, name, labels } = source.metadata;
  const serviceName = resource === ENDPOINTS ? name : textAt(labels, SERVICE_NAME);
  if (serviceName === undefined || !isImport(imports, tenantService(context, { namespace, name: serviceName })))
    return false;
  problems.refusePart(
    'metadata',
    `the Service ${serviceName} is imported from the host with its endpoints; delete these`,
  );
  return true;
}

/** Returns the sync spec's translation, changed so that it leaves imports out and refuses references to them. */
export function withoutImportedServices(imports: ServiceImports, syncSpec: SyncSpec): Translate {
  const { translate = (copy: KubeObject): KubeObject => copy, kind } = syncSpec;
  return (copy, context) => {
    if (belongsToImport(imports, syncSpec, context)) return undefined;
    if (kind.resource === SERVICES && !isControlPlaneService(context.source)) warnOfBlockedImport(imports, context);
    refuseReferences(imports, syncSpec, context);
    return translate(copy, context);
  };
}
