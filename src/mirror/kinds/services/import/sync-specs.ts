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
import { translationBesideImports } from './to-host.js';

const importedSlices: KindImport = {
  resource: ENDPOINT_SLICES,
  lifecycle: 'plain',
  fields: { fullyOwned: parsePaths('endpoints', 'ports') },
};

const isServiceImport = ({ from, to }: SyncSpec): boolean => from.side === 'host' && to.resource === SERVICES;

/** Returns the sync specs for the EndpointSlices of one mapping. Their purposes are a stored format. */
function sliceSyncSpecs(tenant: TenantConfig, services: SyncSpec): SyncSpec[] {
  const { id, from, mapper } = services;
  const syncSpecFor = (content: string, translate: Translate): SyncSpec => ({
    ...syncSpecFromHost(tenant, importedSlices, fromHostOptionsSchema.parse({}), {
      from: { namespace: from.namespace },
      to: { namespace: mapper.copyNamespace },
      isHashed: true,
      purpose: `${content}-${nameHash(id)}`,
    }),
    translate,
    isDerived: true,
  });
  const ofClusterIps = IP_FAMILIES.map((family): SyncSpec => {
    const syncSpec = syncSpecFor(family.toLowerCase(), clusterIpSlice(id, family));
    return { ...syncSpec, kind: { ...syncSpec.kind, resource: SERVICES }, from, parent: services };
  });
  const ofEndpoints = syncSpecFor('endpoints', headlessSlice(id));
  const labelSelector = `${from.name === undefined ? SERVICE_NAME : `${SERVICE_NAME}=${from.name}`},!${TENANT_LABEL}`;
  return [...ofClusterIps, { ...ofEndpoints, from: { ...ofEndpoints.from, labelSelector } }];
}

/** A mapping that names one Service gets a source even while the host has none, so that this is reported. */
function reportingMissingService(syncSpec: SyncSpec): SyncSpec {
  return syncSpec.from.name === undefined
    ? syncSpec
    : { ...syncSpec, kind: { ...syncSpec.kind, cache: { placeholder: missingService } } };
}

/** Takes all of a tenant's sync specs, and adds what its imported Services need. */
export function withServiceImports(tenant: TenantConfig, syncSpecs: readonly SyncSpec[]): SyncSpec[] {
  const services = syncSpecs.filter(isServiceImport).map(reportingMissingService);
  if (services.length === 0) return [...syncSpecs];
  const endpointSlices = services.flatMap((syncSpec) => sliceSyncSpecs(tenant, syncSpec));
  const others = syncSpecs
    .filter((syncSpec) => !isServiceImport(syncSpec))
    .map((syncSpec) =>
      // No field of a Pod refers to a Service.
      syncSpec.from.side === 'host' || syncSpec.kind.resource === PODS
        ? syncSpec
        : { ...syncSpec, translate: translationBesideImports({ services, endpointSlices }, syncSpec) },
    );
  return [...others, ...services, ...endpointSlices];
}
