import { textAt, withValueAt } from '../json/value.js';
import { ApiError, explainError, lacksPermission } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { SERVICES } from '../mirror/resources.js';
import type { AdmissionDecision } from './admission.js';
import type { GatewayOptions } from './options.js';

// Before the gateway offers the host's addresses, it checks with a dry run that the tenant's cluster can take them.

/** The dry run also passes through the gateway's webhook, which recognizes it by this annotation. */
const DRY_RUN_ANNOTATION = 'vcsync.io/trial';

export const UNRESERVED: AdmissionDecision = {
  warning: 'the host reserved no address, so this Service may have another one there',
};

export const isOwnDryRun = ({ metadata }: KubeObject): boolean =>
  textAt(metadata.annotations, DRY_RUN_ANNOTATION) !== undefined;

/** A dry run shows whether an address is in the tenant's range, but not whether it is free. */
export async function dryRunInTenant({ virtual }: GatewayOptions, service: KubeObject): Promise<ApiError | undefined> {
  const marked = withValueAt(service, ['metadata', 'annotations', DRY_RUN_ANNOTATION], 'true');
  const request = withValueAt(marked, ['metadata', 'managedFields'], undefined);
  try {
    await virtual.client.cluster.create(SERVICES, request, { dryRun: true });
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return error;
  }
}

export const concernsAddresses = ({ causes }: ApiError): boolean =>
  causes.some(({ field = '' }) => /^spec\.(clusterIP|ipFamil)/.test(field));

/** Usually the Service itself is invalid, and the API server will tell its author. Only other refusals are logged. */
export function decisionAfterDryRun({ observer }: GatewayOptions, refusal: ApiError): AdmissionDecision {
  if (!concernsAddresses(refusal) && !lacksPermission(refusal)) return {};
  const reason = lacksPermission(refusal)
    ? explainError(refusal)
    : "give the tenant's cluster the host's Service range";
  observer.warned(`the tenant's cluster cannot be given the host's cluster IPs: ${reason}`);
  return UNRESERVED;
}
