import { fromHostOptionsSchema } from '../../../../config/mirror-schema.js';
import type { TenantConfig } from '../../../../config/schema.js';
import { nameHash } from '../../../../converge/names.js';
import { parsePaths } from '../../../../json/path.js';
import type { KindImport, Translate } from '../../../kind.js';
import { TENANT_LABEL } from '../../../mapping/names.js';
import { syncSpecFromHost, type SyncSpec } from '../../../mapping/sync-spec.js';
import { ENDPOINT_SLICES, PODS, SERVICES } from '../../../resources.js';
import { SERVICE_NAME } from '../endpoints.js';
import { clusterIpSlice, headlessSlice, IP_FAMILIES } from './imported-endpoints.js';
import { missingService } from './imported-services.js';
import { ServiceImportMapper, UnmappedSliceMapper } from './mappers.js';
import { withoutImportedServices } from './to-host.js';

const importedSlices: KindImport = {
  resource: ENDPOINT_SLICES,
  lifecycle: 'plain',
  fields: { fullyOwned: parsePaths('endpoints', 'ports') },
};

const isServiceImport = ({ from, to }: SyncSpec): boolean => from.side === 'host' && to.resource === SERVICES;

/** The value of the purpose label on a mapping's EndpointSlices. It is a stored format. */
const slicePurpose = (content: string, { id }: SyncSpec): string => `${content.toLowerCase()}-${nameHash(id)}`;

/** Returns the sync specs for the EndpointSlices of one mapping. */
function sliceSyncSpecs(tenant: TenantConfig, services: SyncSpec): SyncSpec[] {
  const { id, from, mapper } = services;
  const syncSpecFor = (content: string, translate: Translate): SyncSpec => ({
    ...syncSpecFromHost(tenant, importedSlices, fromHostOptionsSchema.parse({}), {
      from: { namespace: from.namespace },
      to: { namespace: mapper.copyNamespace },
      isHashed: true,
      purpose: slicePurpose(content, services),
    }),
    translate,
    isDerived: true,
  });
  const ofClusterIps = IP_FAMILIES.map((family): SyncSpec => {
    const syncSpec = syncSpecFor(family, clusterIpSlice(id, family));
    return { ...syncSpec, kind: { ...syncSpec.kind, resource: SERVICES }, from, parent: services };
  });
  const ofEndpoints = syncSpecFor('endpoints', headlessSlice(id));
  const labelSelector = `${from.name === undefined ? SERVICE_NAME : `${SERVICE_NAME}=${from.name}`},!${TENANT_LABEL}`;
  return [...ofClusterIps, { ...ofEndpoints, from: { ...ofEndpoints.from, labelSelector } }];
}

/** Returns the sync spec that deletes the EndpointSlices of earlier mappings. It reads nothing on the host. */
function unmappedSliceSyncSpec(tenant: TenantConfig, services: readonly SyncSpec[]): SyncSpec {
  const purposes = services.flatMap((one) =>
    [...IP_FAMILIES, 'endpoints'].map((content) => slicePurpose(content, one)),
  );
  return {
    ...syncSpecFromHost(tenant, importedSlices, fromHostOptionsSchema.parse({}), { purpose: 'unmapped' }),
    mapper: new UnmappedSliceMapper(tenant.name, new Set(purposes)),
    onlyPlaceholders: true,
    isDerived: true,
  };
}

function withServiceImportMappers(tenant: TenantConfig, services: readonly SyncSpec[]): SyncSpec[] {
  const mapped = services.map((syncSpec) => {
    const { namespace, name } = syncSpec.from;
    const to = name === undefined ? { namespace: syncSpec.mapper.copyNamespace } : syncSpec.mapper.copyOf({ name });
    return { syncSpec, from: { namespace, name }, to };
  });
  return mapped.map((one) => ({ ...one.syncSpec, mapper: new ServiceImportMapper(tenant.name, one, mapped) }));
}

/** A mapping that names one Service gets a source even while the host has none, so that this is reported. */
function reportingMissingService(syncSpec: SyncSpec): SyncSpec {
  return syncSpec.from.name === undefined
    ? syncSpec
    : { ...syncSpec, kind: { ...syncSpec.kind, cache: { placeholder: missingService } } };
}

/** Takes all of a tenant's sync specs, and adds what its imported Services need. */
export function withServiceImports(tenant: TenantConfig, syncSpecs: readonly SyncSpec[]): SyncSpec[] {
  const services = withServiceImportMappers(tenant, syncSpecs.filter(isServiceImport)).map(reportingMissingService);
  if (services.length === 0) return [...syncSpecs];
  const endpointSlices = [
    ...services.flatMap((syncSpec) => sliceSyncSpecs(tenant, syncSpec)),
    unmappedSliceSyncSpec(tenant, services),
  ];
  const others = syncSpecs
    .filter((syncSpec) => !isServiceImport(syncSpec))
    .map((syncSpec) =>
      // No field of a Pod refers to a Service.
      syncSpec.from.side === 'host' || syncSpec.kind.resource === PODS
        ? syncSpec
        : { ...syncSpec, translate: withoutImportedServices({ services, endpointSlices }, syncSpec) },
    );
  return [...others, ...services, ...endpointSlices];
}
