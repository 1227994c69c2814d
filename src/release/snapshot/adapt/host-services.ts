// Obtains a cluster IP and node ports from the host for each of the snapshot's Services.
//
// A Service without a copy gets a reservation in the form that the gateway hands over to the mirror: it has the copy's
// name and marks, and selects no Pod. So it does not expire, and the mirror patches it into the copy.
import { patchBetween } from '../../../compare/patch.js';
import { executeOrThrow } from '../../../converge/executor.js';
import { getsNodePorts, hasAddress, reservationSpec } from '../../../gateway/allocation.js';
import { at, listAt, numberAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import { explainError, hasCode } from '../../../kube/errors.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { editAt } from '../../../mirror/kinds/editing.js';
import { RESERVATION_PURPOSE, RESERVED_UID } from '../../../mirror/kinds/services/reservations.js';
import {
  addressesOf,
  addressOf,
  allocatedValuesOf,
  matchingPort,
  typeOf,
} from '../../../mirror/kinds/services/service-fields.js';
import { PURPOSE_LABEL, TENANT_LABEL } from '../../../mirror/mapping/names.js';
import type { SyncSpec } from '../../../mirror/mapping/sync-spec.js';
import { SERVICES } from '../../../mirror/resources.js';
import { create, CREATED_BY_RESTORE, deleteAndWait, type HostContext } from './host-writes.js';
import type { ServiceAddresses } from './input.js';
import { portKeyOf } from './services.js';
import type { ListedCopy } from './target.js';

/** Retries when the host allocates an IP or port that an unmirrored Service already uses. */
const MAX_COLLISIONS = 5;

export interface ServicesPlan {
  readonly syncSpec: SyncSpec;
  /** The snapshot's Services that get a copy. */
  readonly services: readonly KubeObject[];
  readonly copies: readonly ListedCopy[];
  /** The cluster IPs and node ports of the snapshot's other Services, which keep them. */
  readonly takenValues: ReadonlySet<Json>;
  readonly prefersOldValues: boolean;
}

const portsOf = (service: KubeObject): Json[] => listAt(service, 'spec', 'ports');

const withoutAddresses = (service: KubeObject): KubeObject =>
  editAt(service, 'spec', ({ clusterIP, clusterIPs, ...spec }) => spec);

const withoutNodePorts = (service: KubeObject): KubeObject =>
  editAt(service, 'spec.ports[*]', ({ nodePort, ...port }) => port);

/** Returns the request without what the host has refused, or undefined if the refusal has another cause. */
function withoutRefused(request: KubeObject, error: unknown): KubeObject | undefined {
  const fields = hasCode(error, 422) ? error.causes.map(({ field = '' }) => field) : [];
  const isRefused = (pattern: RegExp): boolean => fields.some((field) => pattern.test(field));
  if (hasAddress(request) && isRefused(/^spec\.(clusterIP|ipFamil)/)) return withoutAddresses(request);
  if (at(request, 'spec', 'ipFamilies') && isRefused(/^spec\.ipFamil/))
    return editAt(request, 'spec', ({ ipFamilies, ipFamilyPolicy, ...spec }) => spec);
  const refused = portsOf(request).find((_, index) => fields.includes(`spec.ports[${index}].nodePort`));
  const nodePort = numberAt(refused, 'nodePort');
  if (nodePort === undefined) return undefined;
  return editAt(request, 'spec.ports[*]', (port) =>
    port.nodePort === nodePort ? { ...port, nodePort: undefined } : port,
  );
}

async function sendWithFallback(
  first: KubeObject,
  send: (one: KubeObject) => Promise<KubeObject>,
): Promise<KubeObject> {
  try {
    return await send(first);
  } catch (error) {
    const next = withoutRefused(first, error);
    if (!next) throw error;
    return sendWithFallback(next, send);
  }
}

function reservationOf(service: KubeObject, { syncSpec: { mapper }, prefersOldValues }: ServicesPlan): KubeObject {
  const marks = mapper.marks(withValueAt(service, ['metadata', 'uid'], RESERVED_UID));
  const annotations = { ...marks.annotations, [CREATED_BY_RESTORE]: 'true' };
  const metadata = { ...mapper.copyOf(service.metadata), ...marks, annotations };
  const reservation = { apiVersion: 'v1', kind: SERVICES.kind, metadata, spec: reservationSpec(service) };
  return prefersOldValues ? reservation : withoutNodePorts(withoutAddresses(reservation));
}

async function reserve(ctx: HostContext, service: KubeObject, plan: ServicesPlan): Promise<KubeObject> {
  for (let attempt = 0; ; attempt++) {
    const reservation = await sendWithFallback(reservationOf(service, plan), async (request) =>
      create(ctx.release.host, SERVICES, request),
    );
    const collides = allocatedValuesOf(reservation).some((value) => plan.takenValues.has(value));
    if (!collides || attempt === MAX_COLLISIONS) return reservation;
    await deleteAndWait(ctx, SERVICES, reservation);
  }
}

/** Returns undefined if the host refuses any of the Service's old values. */
async function reserveOldValues(ctx: HostContext, request: KubeObject): Promise<KubeObject | undefined> {
  return create(ctx.release.host, SERVICES, request).catch((error: unknown) => {
    if (withoutRefused(request, error)) return undefined;
    throw error;
  });
}

/** A copy that has changed since the snapshot may lack some node ports. It keeps its address and its load balancer. */
async function withNodePorts(
  { release }: HostContext,
  service: KubeObject,
  copy: KubeObject,
  { prefersOldValues }: ServicesPlan,
): Promise<KubeObject> {
  const onCopy = (port: Json): Json | undefined => at(matchingPort(port, copy), 'nodePort');
  if (portsOf(service).every((port) => !at(port, 'nodePort') || onCopy(port))) return copy;
  const ports = portsOf(service).map((port) => ({
    ...objectAt(port),
    nodePort: onCopy(port) ?? (prefersOldValues ? at(port, 'nodePort') : undefined),
  }));
  const allocation = typeOf(copy) === 'LoadBalancer' ? { allocateLoadBalancerNodePorts: true } : { type: 'NodePort' };
  const next = editAt(copy, 'spec', (spec) => ({ ...spec, ...(!getsNodePorts(copy) && allocation), ports }));
  return sendWithFallback(next, async (request) => {
    const operation = { do: 'patch', name: copy.metadata, patch: patchBetween(copy, request) } as const;
    return (await executeOrThrow({ cluster: release.host, resource: SERVICES, operation })) ?? copy;
  });
}

/**
 * Returns the Service's copy if it can stay. Otherwise it deletes the copy and returns `free`. It returns `taken` if
 * someone else's Service has the copy's name.
 */
async function clearCopyName(
  ctx: HostContext,
  service: KubeObject,
  listed: KubeObject | undefined,
  { mapper }: SyncSpec,
): Promise<KubeObject | 'free' | 'taken'> {
  const live = listed ?? (await ctx.release.host.get(SERVICES, mapper.copyOf(service.metadata)));
  if (!live) return 'free';
  const { labels = {}, deletionTimestamp } = live.metadata;
  const isLeftByGateway = labels[TENANT_LABEL] === mapper.tenant && labels[PURPOSE_LABEL] === RESERVATION_PURPOSE;
  if (!listed && !isLeftByGateway) return 'taken';
  if (listed && !deletionTimestamp && hasAddress(listed) === hasAddress(service)) return listed;
  await deleteAndWait(ctx, SERVICES, live);
  return 'free';
}

function addressesIn(holder: KubeObject, service: KubeObject): ServiceAddresses {
  const nodePorts = portsOf(holder).flatMap((port) => {
    const nodePort = numberAt(port, 'nodePort');
    return nodePort === undefined ? [] : [[portKeyOf(port), nodePort] as const];
  });
  // A reservation holds the health check port as one more node port.
  const healthPort = portsOf(holder).find(
    (port) => at(port, 'name') === 'health-check' && !matchingPort(port, service),
  );
  return {
    clusterIPs: addressesOf(holder),
    ipFamilies: listAt(holder, 'spec', 'ipFamilies').flatMap((family) => textAt(family) ?? []),
    nodePorts: Object.fromEntries(nodePorts),
    healthCheckNodePort: numberAt(holder, 'spec', 'healthCheckNodePort') ?? numberAt(healthPort, 'nodePort'),
  };
}

async function withServiceInErrors<T>(service: KubeObject, step: Promise<T>): Promise<T> {
  return step.catch((cause: unknown) => {
    const subject = `the host gave the Service ${keyOf(service.metadata)} no address`;
    throw new Error(`${subject}: ${explainError(cause)}; correct that, and run the restore again`, { cause });
  });
}

/** Returns the values by `NAMESPACE/NAME`. A headless or an ExternalName Service needs none. */
export async function prepareServices(ctx: HostContext, plan: ServicesPlan): Promise<Map<string, ServiceAddresses>> {
  const copies = new Map(plan.copies.map(({ source, copy }) => [keyOf(source), copy]));
  const addresses = new Map<string, ServiceAddresses>();
  const later: { service: KubeObject; copy?: KubeObject }[] = [];
  // Every old value is requested before the host picks any new one, which could be another Service's old value.
  for (const service of plan.services.filter((one) => addressOf(one))) {
    const key = keyOf(service.metadata);
    const found = await clearCopyName(ctx, service, copies.get(key), plan.syncSpec);
    if (found === 'taken' || !hasAddress(service)) continue;
    const isAsked = found === 'free' && plan.prefersOldValues;
    const holder = isAsked
      ? await withServiceInErrors(service, reserveOldValues(ctx, reservationOf(service, plan)))
      : undefined;
    if (holder) addresses.set(key, addressesIn(holder, service));
    else later.push({ service, copy: found === 'free' ? undefined : found });
  }
  for (const { service, copy } of later) {
    // Under `naming: keep`, a Service of another namespace may have taken the name since.
    if (!copy && (await ctx.release.host.get(SERVICES, plan.syncSpec.mapper.copyOf(service.metadata)))) continue;
    const holder = await withServiceInErrors(
      service,
      copy ? withNodePorts(ctx, service, copy, plan) : reserve(ctx, service, plan),
    );
    addresses.set(keyOf(service.metadata), addressesIn(holder, service));
  }
  return addresses;
}
