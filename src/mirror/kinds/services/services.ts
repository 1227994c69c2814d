import { FieldOwnership } from '../../../compare/ownership.js';
import { itemStep } from '../../../compare/path-steps.js';
import type { ListShape } from '../../../compare/shape.js';
import type { TenantConfig } from '../../../config/schema.js';
import { parsePath, parsePaths, type FieldPath } from '../../../json/path.js';
import { at, listAt, own, type Json, type JsonObject } from '../../../json/value.js';
import type { Refusal } from '../../../kinds/inquiry.js';
import { isMetricsService } from '../../../kinds/metrics-api.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt, renameAt, without } from '../editing.js';
import { copyStatus } from '../write-builders.js';
import { isInRanges } from '../allow-lists.js';
import { annotation, type KindSync } from '../../kind.js';
import { Untranslatable } from '../../untranslatable.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write, Writes } from '../../write.js';
import { SERVICES } from '../../resources.js';
import {
  isReservedForLoadBalancer,
  waitForHandover,
  RESERVED_MARK,
  RESERVED_PORTS_ANNOTATION,
} from './reservations.js';
import { addressesOf, addressOf, matchingPort, typeOf } from './service-fields.js';
import { translateDnsName } from './dns-names.js';
import { dnsSafetyWrites, HIDDEN_LABEL, hideWhileCopyIsPending } from './dns-safety.js';
import { beforeMove, MOVE_ANNOTATION } from './cluster-ip-move.js';
import { allocationKeys, waitForRelease } from './allocation-release.js';
import { allocationRequests, removePortsAnnotation, withRefusedAddresses } from './allocation-requests.js';
import { annotationReferences, withServiceAnnotationsOnHost } from '../traffic/annotations.js';
import { HOLD_TRAFFIC_ANNOTATION, reportHold, withoutHeldTraffic } from '../traffic/hold.js';

const ADDRESSES = parsePaths('spec.clusterIP', 'spec.clusterIPs');
const FAMILIES = parsePaths('spec.ipFamilies', 'spec.ipFamilyPolicy');
const HEALTH_PORT = parsePath('spec.healthCheckNodePort');
const PORTS: ListShape = {
  type: 'list',
  typed: true,
  identity: ['port', 'protocol'],
  items: { type: 'any', typed: false },
};

/**
 * Whether the Service leads to the tenant's API server or to the gateway's metrics API. Each of those manages its
 * Service and endpoints itself, so they are not mirrored.
 */
export const isControlPlaneService = (service: KubeObject): boolean =>
  (service.metadata.namespace === 'default' && service.metadata.name === 'kubernetes') || isMetricsService(service);

/**
 * Whether the tenant chose a node port. An allocated port has no field manager, and one that we copied back has only
 * ours.
 */
function isSetByTenant(source: KubeObject, port?: Json): boolean {
  const steps =
    port === undefined ? ['spec', 'healthCheckNodePort'] : ['spec', 'ports', itemStep(port, PORTS), 'nodePort'];
  return new FieldOwnership(source.metadata.managedFields).otherManagers(steps).length > 0;
}

/**
 * Whether the tenant chose an IP family policy that needs no particular address, so that a patch can apply it on any
 * host. `SingleStack` releases the second address. A second address is requested in `allocationRequests`.
 */
function hasPatchablePolicy(source: KubeObject): boolean {
  const policy = at(source, 'spec', 'ipFamilyPolicy');
  return (
    (policy === 'SingleStack' || (policy === 'PreferDualStack' && addressOf(source) === 'None')) &&
    new FieldOwnership(source.metadata.managedFields).otherManagers(['spec', 'ipFamilyPolicy']).length > 0
  );
}

/** Returns the first of a Service's external IPs that the tenant may not use. */
export function forbiddenAddress(service: KubeObject, tenant: TenantConfig): Json | undefined {
  return listAt(service, 'spec', 'externalIPs').find(
    (ip) => typeof ip !== 'string' || !isInRanges(tenant.isolation.allow.externalIPs, ip),
  );
}

function translateService(base: KubeObject, context: SyncContext): KubeObject | undefined {
  const { source, tenant } = context;
  if (isControlPlaneService(source)) return undefined;
  // A move of the tenant's Service that was interrupted must not turn its copy into an ExternalName Service.
  const original = beforeMove(source);
  const copy = withoutHeldTraffic(original === source ? base : { ...base, spec: original.spec }, context);
  const outside = forbiddenAddress(copy, tenant);
  if (outside)
    throw new Untranslatable(
      'spec.externalIPs',
      `${JSON.stringify(outside)} is not in isolation.allow.externalIPs, and could take other traffic`,
    );
  waitForHandover(context);
  waitForRelease(context);
  // The host chooses healthCheckNodePort unless the tenant set it. The host answers a conflict on it with a 500, and
  // the field is immutable, so the host's choice cannot be copied back.
  const service = withServiceAnnotationsOnHost(isSetByTenant(source) ? copy : without(copy, [HEALTH_PORT]), context);
  const renamed = renameAt(service, parsePath('spec.externalName'), (target) => translateDnsName(target, context));
  return editAt(renamed, 'spec.selector', (labels) =>
    context.mapper.translateLabelMap(labels, source.metadata.namespace ?? ''),
  );
}

/**
 * Addresses and ports that the tenant's API server picked are requested at creation. After that, the host owns them.
 */
function compared(copy: KubeObject, { source }: SyncContext): KubeObject {
  const families = hasPatchablePolicy(source) ? parsePaths('spec.ipFamilies') : FAMILIES;
  const requested = [...families, ...ADDRESSES.slice(addressOf(copy) === 'None' ? 1 : 0)];
  return editAt(without(copy, requested), 'spec.ports[*]', (port) =>
    isSetByTenant(source, port) ? port : { ...port, nodePort: undefined },
  );
}

function withoutRefused(service: KubeObject, { causes }: Refusal, kept: KubeObject): KubeObject | undefined {
  const fields = causes.map(({ field = '' }) => field);
  const has = (path: FieldPath): boolean =>
    at(service, ...(path as string[])) !== undefined && at(kept, ...(path as string[])) === undefined;
  const refused = (pattern: RegExp, paths: FieldPath[]): FieldPath[] =>
    fields.some((field) => pattern.test(field)) ? paths.filter(has) : [];
  const paths = [...refused(/^spec\.(clusterIP|ipFamil)/, ADDRESSES), ...refused(/^spec\.ipFamil/, FAMILIES)];
  if (paths.length > 0) {
    const reduced = without(service, paths);
    return addressesOf(service).length > 0 ? withRefusedAddresses(reduced, service) : reduced;
  }
  const ports = listAt(service, 'spec', 'ports');
  const index = ports.findIndex(
    (port, i) =>
      fields.includes(`spec.ports[${i}].nodePort`) &&
      own(port, 'nodePort') !== undefined &&
      own(listAt(kept, 'spec', 'ports')[i], 'nodePort') === undefined,
  );
  return index < 0
    ? undefined
    : editAt(service, 'spec', (spec) => ({
        ...spec,
        ports: ports.with(index, { ...(ports[index] as JsonObject), nodePort: undefined }),
      }));
}

function copyNodePorts(source: KubeObject, copy: KubeObject): Write {
  const next = editAt(source, 'spec.ports[*]', (port) => {
    const nodePort = own(matchingPort(port, copy), 'nodePort');
    return nodePort === undefined || port.nodePort === undefined || isSetByTenant(source, port)
      ? port
      : { ...port, nodePort };
  });
  return { on: 'source', label: 'its node ports', do: 'update', object: source, next };
}

function toVirtual(source: KubeObject, copy: KubeObject, context: SyncContext): Writes {
  if (isControlPlaneService(source)) return [];
  reportHold(context);
  const status = typeOf(source) === 'LoadBalancer' ? copyStatus(source, copy) : undefined;
  return [...dnsSafetyWrites(context), copyNodePorts(source, copy), removePortsAnnotation(source), status];
}

function withoutCopy(context: SyncContext, why: 'absent' | 'pending'): Writes {
  if (isControlPlaneService(context.source)) return [];
  return why === 'pending' ? hideWhileCopyIsPending(context) : dnsSafetyWrites(context);
}

export const services: KindSync = {
  resource: SERVICES,
  lifecycle: 'plain',
  fields: {
    withheld: [
      ...[RESERVED_MARK, RESERVED_PORTS_ANNOTATION, MOVE_ANNOTATION, HOLD_TRAFFIC_ANNOTATION].map(annotation),
      ['metadata', 'labels', HIDDEN_LABEL],
    ],
    identity: parsePath('spec.clusterIP'),
    replacesStaleCopy: isReservedForLoadBalancer,
    compared,
    withoutRefused,
  },
  cache: { managedFields: 'fields', indexKeys: allocationKeys },
  references: annotationReferences,
  toHost: translateService,
  updateCopyFirst: allocationRequests,
  toVirtual,
  withoutCopy,
};
