import type { TenantConfig } from '../config/schema.js';
import { execute, executeOrThrow } from '../converge/executor.js';
import { nameHash } from '../converge/names.js';
import { stableJson } from '../json/text.js';
import { listAt, objectAt, textAt, type Json, type JsonObject } from '../json/value.js';
import { CacheBudget, LimitError } from '../kube/informer/budget.js';
import type { Cluster } from '../kube/client/cluster.js';
import { explainError, hasCode, lacksPermission } from '../kube/errors.js';
import { Informer, type InformerOptions } from '../kube/informer/informer.js';
import { keyOf, nameOfKey, type KubeObject, type ObjectName } from '../kube/object.js';
import type { ClusterConnection } from '../mirror/cache/cluster-connection.js';
import {
  hasReservedAddress,
  RESERVED_MARK,
  RESERVED_UID,
  RESERVATION_PURPOSE,
} from '../mirror/kinds/services/reservations.js';
import { toHostMapper } from '../mirror/mapping/mappers.js';
import type { NameMapper } from '../mirror/mapping/name-mapper.js';
import { NAME_MARK, PURPOSE_LABEL, TENANT_LABEL, UID_MARK } from '../mirror/mapping/names.js';
import { SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import type { RemainingObject } from '../mirror/teardown.js';
import { allocationRefusalIn } from './allocation-refusal.js';
import { allocatedValuesOf } from '../mirror/kinds/services/service-fields.js';
import { canBecomeCopy, reservationSpec } from './allocation.js';
import type { GatewayOptions } from './options.js';

/** Holds NAMESPACE/NAME of the future Service. A reservation has no name annotation, so the mirror ignores it. */
const RESERVED_FOR_ANNOTATION = 'vcsync.io/reserved-for';
/** Holds a digest of the requested spec. */
const REQUEST_DIGEST_ANNOTATION = 'vcsync.io/reserved-as';
/** How long the tenant's API server has to store the Service. After that, the copy must request the address again. */
const RESERVATION_TTL_MS = 10_000;

const requestDigestOf = (service: KubeObject): string => nameHash(stableJson(reservationSpec(service)));

/**
 * Names the reservations, which are all in `hostNamespace`. Under `hostNamespaces` that is not where the copies are,
 * because a new namespace may have no host namespace yet. A reservation is then deleted, and the copy asks for its values.
 */
function reservationMapper({ name, hostNamespace, hostNamespaces }: TenantConfig, { mapper }: SyncSpec): NameMapper {
  return hostNamespaces ? toHostMapper({ name, hostNamespace }, SERVICES, 'translate') : mapper;
}

const selectorOf = (mapper: NameMapper): string =>
  `${TENANT_LABEL}=${mapper.tenant},${PURPOSE_LABEL}=${RESERVATION_PURPOSE}`;

/** Returns the Service that a host object is reserved for, if the object's labels, annotation and name agree. */
function reservedFor(mapper: NameMapper, { metadata }: KubeObject): ObjectName | undefined {
  const { name, labels, annotations } = metadata;
  const source = nameOfKey(textAt(annotations, RESERVED_FOR_ANNOTATION) ?? '');
  const isOurs =
    textAt(labels, TENANT_LABEL) === mapper.tenant && textAt(labels, PURPOSE_LABEL) === RESERVATION_PURPOSE;
  return isOurs && source.namespace && mapper.copyOf(source).name === name ? source : undefined;
}

/** Lists the reservations that a gateway has left on the host. */
export async function findReservations(
  tenant: TenantConfig,
  syncSpecs: readonly SyncSpec[],
  host: Cluster,
): Promise<RemainingObject[]> {
  const syncSpec = syncSpecs.find(({ to }) => to.side === 'host' && to.resource === SERVICES);
  if (!syncSpec) return [];
  const mapper = reservationMapper(tenant, syncSpec);
  const listed = await host
    .list(SERVICES, { namespace: tenant.hostNamespace, labelSelector: selectorOf(mapper) })
    .catch((error: unknown) => {
      // Under `hostNamespaces`, only a gateway needs this RBAC permission.
      if (tenant.hostNamespaces && !tenant.gateway && lacksPermission(error)) return [];
      throw error;
    });
  return listed
    .filter((object) => reservedFor(mapper, object))
    .map((object) => ({ resource: SERVICES, object, holdsData: false }));
}

async function patchMetadata(cluster: Cluster, name: ObjectName, metadata: JsonObject): Promise<void> {
  const patch = { type: 'merge', body: { metadata } } as const;
  await executeOrThrow({ cluster, resource: SERVICES, operation: { do: 'patch', name, patch } });
}

/** Reduces a tenant's Service to its name and its allocated values, for the cache. */
function trimService({ apiVersion, kind, metadata, spec }: KubeObject): KubeObject {
  const { namespace, name, uid, resourceVersion } = metadata;
  const { type, clusterIP, clusterIPs, healthCheckNodePort } = objectAt(spec);
  return {
    apiVersion,
    kind,
    spec: { type, clusterIP, clusterIPs, healthCheckNodePort, ports: listAt(spec, 'ports') },
    metadata: { namespace, name, uid, resourceVersion },
  };
}

/**
 * A reservation is a host Service that holds addresses while the tenant's Service is being created. It becomes the copy
 * when that Service appears, and is deleted otherwise. All state is on the host, so any replica can finish.
 */
export class Reservations {
  private readonly mapper: NameMapper;
  private readonly hostReservations: Informer;
  private readonly tenantServices: Informer;
  /** When each reservation was first seen, by UID. Its age is counted from then, so no two clocks need to agree. */
  private readonly firstSeen = new Map<string | undefined, { readonly atMs: number; reconciledVersion?: string }>();

  constructor(
    private readonly options: GatewayOptions,
    syncSpec: SyncSpec,
  ) {
    const { tenant, host, virtual, observer } = options;
    const watching = ({ client, watchTimeoutMs }: ClusterConnection): InformerOptions => ({
      cluster: client.cluster,
      resource: SERVICES,
      watchTimeoutMs,
      onChange: () => this.reconcileAll(),
      onState: (state) => {
        if (state.phase === 'failing') observer.failed(explainError(state.error));
      },
    });
    this.mapper = reservationMapper(tenant, syncSpec);
    const labelSelector = selectorOf(this.mapper);
    this.hostReservations = new Informer({ ...watching(host), namespace: tenant.hostNamespace, labelSelector });
    const budget = new CacheBudget(
      tenant.limits,
      (limit) => `the Services of ${virtual.client.cluster.label} are past limits.${limit}, so no address is reserved`,
    );
    this.tenantServices = new Informer({ ...watching(virtual), transform: trimService, budget });
  }

  start(): void {
    this.hostReservations.start(this.options.signal);
    this.tenantServices.start(this.options.signal);
  }

  get isReady(): boolean {
    return this.tenantServices.hasSynced;
  }

  /** Whether the tenant has too many Services to cache. The cache then never gets ready, and cannot be trusted. */
  get isPastLimit(): boolean {
    const { state } = this.tenantServices;
    return state.phase === 'failing' && state.error instanceof LimitError;
  }

  /** Whether another of the tenant's Services holds one of these cluster IPs or node ports. */
  isAnyTaken(values: readonly Json[], by: ObjectName): boolean {
    return [...this.tenantServices.values()].some(
      (other) =>
        keyOf(other.metadata) !== keyOf(by) && allocatedValuesOf(other).some((value) => values.includes(value)),
    );
  }

  reservedFor(object: KubeObject): ObjectName | undefined {
    return reservedFor(this.mapper, object);
  }

  /**
   * Under `hostNamespaces`, reads the Service's reservation. In the other mode it returns undefined, because a
   * reservation is then at the copy's name, which the caller has already read.
   */
  async readReservationInHostNamespace({ metadata }: KubeObject): Promise<KubeObject | undefined> {
    const { host, tenant } = this.options;
    return tenant.hostNamespaces && host.client.cluster.get(SERVICES, this.mapper.copyOf(metadata));
  }

  /** Whether a reservation from an earlier attempt requests the same values, and has enough time left. */
  canReuse({ metadata }: KubeObject, service: KubeObject): boolean {
    const ageMs = performance.now() - (this.firstSeen.get(metadata.uid)?.atMs ?? performance.now());
    return (
      textAt(metadata.annotations, REQUEST_DIGEST_ANNOTATION) === requestDigestOf(service) &&
      ageMs < RESERVATION_TTL_MS / 2
    );
  }

  /** Throws `AllocationRefused` where the host cannot give a cluster IP or node port that the Service names. */
  async create(service: KubeObject, { dryRun = false } = {}): Promise<KubeObject> {
    const { mapper } = this;
    const { labels, annotations } = mapper.marks(service);
    const { [NAME_MARK]: name, ...marks } = annotations;
    const notes = {
      [UID_MARK]: RESERVED_UID,
      [RESERVED_FOR_ANNOTATION]: keyOf(service.metadata),
      [REQUEST_DIGEST_ANNOTATION]: requestDigestOf(service),
    };
    const wanted = {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: {
        ...mapper.copyOf(service.metadata),
        labels: { ...labels, [PURPOSE_LABEL]: RESERVATION_PURPOSE },
        annotations: { ...marks, ...notes },
      },
      spec: reservationSpec(service),
    };
    const result = await execute({
      cluster: this.options.host.client.cluster,
      resource: SERVICES,
      operation: { do: 'create', object: wanted },
      mode: dryRun ? 'dryRun' : 'send',
    });
    if (result.is === 'refused') throw allocationRefusalIn(result.error, wanted) ?? result.error;
    if (result.is !== 'done' || !result.object) throw new Error('the host did not return the reservation');
    const reservation = result.object;
    if (!dryRun) this.hostReservations.observe(reservation);
    return reservation;
  }

  /** Deletes a reservation, unless it has changed since it was read, for example by becoming the copy. */
  async release(reservation: KubeObject): Promise<void> {
    const { cluster } = this.options.host.client;
    const { resourceVersion } = reservation.metadata;
    try {
      await executeOrThrow({
        cluster,
        resource: SERVICES,
        operation: { do: 'delete', object: reservation, resourceVersion },
      });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }

  /** Reconciles each reservation whose Service exists or is overdue. Call it on watch events and on a timer. */
  reconcileAll(): void {
    const { observer, signal } = this.options;
    const held = [...this.hostReservations.values()];
    const uids = new Set(held.map(({ metadata }) => metadata.uid));
    for (const uid of this.firstSeen.keys()) if (!uids.has(uid)) this.firstSeen.delete(uid);
    for (const reservation of held) {
      const { uid, resourceVersion, deletionTimestamp } = reservation.metadata;
      const seen = this.firstSeen.get(uid) ?? { atMs: performance.now() };
      this.firstSeen.set(uid, seen);
      const name = this.reservedFor(reservation);
      if (!name || deletionTimestamp || seen.reconciledVersion === resourceVersion) continue;
      const isOverdue = performance.now() - seen.atMs > RESERVATION_TTL_MS;
      if (!isOverdue && !this.tenantServices.get(keyOf(name))) continue;
      seen.reconciledVersion = resourceVersion;
      void this.reconcile(reservation, name, isOverdue)
        .catch((error: unknown) => {
          // Another replica was faster, or the watch is about to deliver a newer version.
          if (hasCode(error, 404, 409)) return true;
          if (!signal.aborted)
            observer.failed(`a reservation was not converted or deleted: ${explainError(error)}`, keyOf(name));
          return false;
        })
        .then((isDone) => {
          if (!isDone) seen.reconciledVersion = undefined;
        });
    }
  }

  /** Converts or deletes one reservation. Returns false if its Service may still appear. */
  private async reconcile(reservation: KubeObject, name: ObjectName, isOverdue: boolean): Promise<boolean> {
    const { cluster } = this.options.virtual.client;
    const cached = this.tenantServices.get(keyOf(name));
    const isConvertible = (service: KubeObject): boolean =>
      !this.options.tenant.hostNamespaces && canBecomeCopy(reservation, service);
    // Read the Service live before a delete. The cache may hold an earlier Service of this name, or lack the new one.
    const source = cached && isConvertible(cached) ? cached : await cluster.get(SERVICES, name);
    if (!source && !isOverdue) return false;
    if (source && isConvertible(source)) {
      await this.convertToCopy(reservation, name);
      return true;
    }
    await this.release(reservation);
    if (source && hasReservedAddress(source)) {
      // The mirror does not create the copy until this annotation is removed.
      const metadata = { uid: source.metadata.uid, annotations: { [RESERVED_MARK]: null } };
      await patchMetadata(cluster, name, metadata);
    }
    return true;
  }

  private async convertToCopy({ metadata }: KubeObject, { name }: ObjectName): Promise<void> {
    await patchMetadata(this.options.host.client.cluster, metadata, {
      resourceVersion: metadata.resourceVersion,
      labels: { [PURPOSE_LABEL]: null },
      annotations: { [NAME_MARK]: name, [RESERVED_FOR_ANNOTATION]: null, [REQUEST_DIGEST_ANNOTATION]: null },
    });
  }
}
