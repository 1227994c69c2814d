import { withValueAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { hasCode } from '../kube/errors.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { RESERVED_MARK } from '../mirror/kinds/services/reservations.js';
import { addressOf, allocatedValuesOf } from '../mirror/kinds/services/service-fields.js';
import { SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import type { AdmissionDecision } from './admission.js';
import { withHostValues, hasAddress, withoutValuesHeldBy } from './allocation.js';
import type { GatewayOptions } from './options.js';
import type { HostProbes } from './host-probes.js';
import { getAtCopyName } from './host-reads.js';
import type { Reservations } from './reservations.js';
import { decisionAfterDryRun, dryRunInTenant, UNRESERVED } from './tenant-dry-run.js';

/** How long to wait for the copy of a just-deleted Service to disappear. */
const COPY_DELETION_TIMEOUT_MS = 1000;
const POLL_MS = 50;

/**
 * Gives a new Service the host's cluster IP and node ports. If that is not certain to work, the Service is unchanged.
 */
export class NewServiceAllocator {
  constructor(
    private readonly options: GatewayOptions,
    private readonly syncSpec: SyncSpec,
    private readonly reservations: Reservations,
    private readonly probes: HostProbes,
  ) {}

  /** Returns undefined if the caller should try again. */
  async attempt(service: KubeObject, signal: AbortSignal): Promise<AdmissionDecision | undefined> {
    const { reservations, options } = this;
    // The API server will reject this duplicate, and the host's Service belongs to the existing one.
    if (await options.virtual.client.cluster.get(SERVICES, service.metadata)) return {};
    const holder = await this.reserveOrFindHolder(service, signal);
    if (!holder) return undefined;
    const isReserved = reservations.reservedFor(holder) !== undefined;
    if (!isReserved && !(this.isCopy(holder, service) && hasAddress(holder))) return UNRESERVED;
    // This is the copy of an earlier Service of this name. Values that it does not hold must be checked separately.
    if (!isReserved && !allocatedValuesOf(service).every((value) => allocatedValuesOf(holder).includes(value))) {
      await this.probes.allocate(withoutValuesHeldBy(holder, service));
    }
    const filled = withHostValues(service, holder, options.gateway.nodePortRange);
    const offered = allocatedValuesOf(filled).filter((value) => !allocatedValuesOf(service).includes(value));
    const isTaken = reservations.isAnyTaken(offered, service.metadata);
    const refusal = isTaken || offered.length === 0 ? undefined : await dryRunInTenant(options, filled);
    if (!isTaken && !refusal) {
      const mark = isReserved ? addressOf(holder) : undefined;
      return { service: mark ? withValueAt(filled, ['metadata', 'annotations', RESERVED_MARK], mark) : filled };
    }
    // A concurrent create of the same name has succeeded, and may be using this reservation.
    if (refusal?.code === 409) return {};
    if (isReserved) await reservations.release(holder);
    if (refusal) return decisionAfterDryRun(options, refusal);
    return isReserved ? undefined : UNRESERVED;
  }

  /** Returns a reservation, or the Service that already has its name. Undefined after a race with another create. */
  private async reserveOrFindHolder(service: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
    const { reservations } = this;
    const present =
      (await this.hostServiceAtCopyName(service, signal)) ??
      (await reservations.readReservationInHostNamespace(service));
    if (present) {
      const reservedFor = reservations.reservedFor(present);
      const isOurs = reservedFor !== undefined && keyOf(reservedFor) === keyOf(service.metadata);
      if (!reservedFor || (isOurs && reservations.canReuse(present, service))) return present;
      if (!isOurs) throw new Error('its name on the host is reserved for a Service of another namespace');
      await reservations.release(present);
    }
    signal.throwIfAborted();
    return reservations.create(service).catch((error: unknown) => {
      if (hasCode(error, 409)) return undefined;
      throw error;
    });
  }

  /** Reads the host's Service with the copy's name. If an earlier Service's copy stays, its addresses are reused. */
  private async hostServiceAtCopyName(service: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
    const name = this.syncSpec.mapper.copyOf(service.metadata);
    for (const end = performance.now() + COPY_DELETION_TIMEOUT_MS; ;) {
      const present = await getAtCopyName(this.options, SERVICES, name);
      if (!present || !this.isCopy(present, service) || performance.now() > end) return present;
      await pause(POLL_MS, signal);
    }
  }

  private isCopy(object: KubeObject, { metadata }: KubeObject): boolean {
    return this.syncSpec.mapper.ownerOf(object, metadata, undefined).is === 'ours';
  }
}
