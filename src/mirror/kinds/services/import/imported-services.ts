// An imported Service is headless and has no selector, whatever its type is on the host. A cluster IP from the tenant's
// API server would not be routable on the host, and the host's own may be taken in the tenant's cluster. The tenant's
// DNS answers with the addresses in the import's EndpointSlices instead. See imported-endpoints.ts.
import { parsePaths } from '../../../../json/path.js';
import { listAt, objectAt, textAt, type JsonObject } from '../../../../json/value.js';
import { keyOf, type KubeObject, type ObjectName } from '../../../../kube/object.js';
import type { KindImport } from '../../../kind.js';
import { SERVICES } from '../../../resources.js';
import type { SyncContext } from '../../../sync-context.js';
import { typeOf } from '../service-fields.js';
import { isControlPlaneService } from '../services.js';

/** The source for a mapping that names a Service which the host does not have. It lets the plan report that. */
export function missingService({ namespace, name }: ObjectName): KubeObject {
  return { apiVersion: 'v1', kind: SERVICES.kind, metadata: { namespace, name } };
}

export const isMissingService = ({ metadata }: KubeObject): boolean => metadata.uid === undefined;

/** Returns the ports on which clients reach a Service, without its target ports and node ports. */
export function clientPortsOf(service: KubeObject): JsonObject[] {
  return listAt(service, 'spec', 'ports').map((servicePort) => {
    const { name, port, protocol, appProtocol } = objectAt(servicePort);
    return { name, port, protocol, appProtocol };
  });
}

/** The tenant's DNS would look such a name up among the tenant's Services, and not among the host's. */
function isServiceDnsName(dnsName: string, clusterDomain: string): boolean {
  const name = dnsName.replace(/\.$/, '');
  return ['.svc', '.svc.cluster.local', `.svc.${clusterDomain}`].some((suffix) => name.endsWith(suffix));
}

function specOf({ source, tenant, problems }: SyncContext): JsonObject | undefined {
  const ports = clientPortsOf(source);
  if (typeOf(source) !== 'ExternalName') return { type: 'ClusterIP', clusterIP: 'None', ports };
  const externalName = textAt(source, 'spec', 'externalName') ?? '';
  if (!isServiceDnsName(externalName, tenant.clusterDomain)) return { type: 'ExternalName', externalName, ports };
  problems.refusePart(
    'spec.externalName',
    `the host's Service ${keyOf(source.metadata)} is an alias of ${externalName}, which the tenant's DNS cannot look up on the host; map that Service instead`,
  );
  return undefined;
}

function translateService({ apiVersion, kind, metadata }: KubeObject, context: SyncContext): KubeObject | undefined {
  const { source, problems } = context;
  if (isMissingService(source)) {
    problems.blockPart(
      'metadata.name',
      `the host has no Service ${keyOf(source.metadata)} to import as ${keyOf(metadata)}; create it, or correct fromHost.services. ` +
        "A Service that the selector does not match, or that is a tenant's copy, is not imported",
    );
    return undefined;
  }
  // A mapping with `*` includes the Service of the host's API server, and the tenant has its own at that name.
  if (isControlPlaneService(source) && keyOf(metadata) === keyOf(source.metadata)) return undefined;
  const spec = specOf(context);
  // The annotations configure the host's load balancers and DNS, and may hold the platform team's account details.
  return spec && { apiVersion, kind, metadata: { ...metadata, annotations: {} }, spec };
}

export const importedServices: KindImport = {
  resource: SERVICES,
  lifecycle: 'plain',
  fields: { fullyOwned: parsePaths('spec.selector', 'spec.externalIPs') },
  toVirtual: translateService,
};
