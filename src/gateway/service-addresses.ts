import { randomInt } from 'node:crypto';
import PQueue from 'p-queue';
import { textAt, withValueAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { ApiError, explain, hasCode, lacksRight } from '../kube/errors.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { selects } from '../kube/selector.js';
import { addressOf, RESERVED_MARK } from '../mirror/kinds/reservations.js';
import { forbiddenAddress, isApiService } from '../mirror/kinds/services.js';
import { SERVICES } from '../mirror/resources.js';
import type { Route } from '../mirror/route.js';
import type { Admission } from './admission.js';
import { filledIn, hasAddress, holdingsOf, needsAllocation } from './allocation.js';
import type { GatewayOptions } from './context.js';
import type { Reservations } from './reservations.js';

const MAX_ATTEMPTS = 4;
/** Tenants share the host's connections and its rate limit, which a burst of new Services must not use up. */
const CONCURRENCY = 16;
/** How long the copy of a Service that was just deleted is given to go. */
const REMOVAL_MS = 1000;
const POLL_MS = 50;
const NAME_ALPHABET = 'bcdfghjklmnpqrstvwxz2456789';

const UNRESERVED: Admission = { warning: 'the host reserved no address, so this Service may have another one there' };

/** The API server makes a name up only after admission, and the reservation needs it before. Its rule is the same. */
function named(service: KubeObject): KubeObject {
  const stem = textAt(service.metadata, 'generateName');
  if (service.metadata.name || !stem) return service;
  const suffix = Array.from({ length: 5 }, () => NAME_ALPHABET.charAt(randomInt(NAME_ALPHABET.length))).join('');
  return withValueAt(service, ['metadata', 'name'], stem.slice(0, 58) + suffix);
}

/** Gives a new Service the host's cluster IP and node ports. In any doubt it leaves the Service as it is. */
export class ServiceAddresses {
  private readonly turns = new PQueue({ concurrency: CONCURRENCY });

  constructor(
    private readonly options: GatewayOptions,
    private readonly route: Route,
    private readonly reservations: Reservations,
  ) {}

  /** The signal aborts when the API server has stopped waiting. */
  async admit(created: KubeObject, signal: AbortSignal): Promise<Admission> {
    const { tenant, observer } = this.options;
    const service = named(created);
    const isMirrored =
      selects(this.route.from, service) && !isApiService(service) && forbiddenAddress(service, tenant) === undefined;
    if (!isMirrored || !needsAllocation(service) || !/^[a-z0-9-]{1,63}$/.test(service.metadata.name)) return {};
    try {
      return await this.turns.add(async () => this.reserve(service, signal));
    } catch (error) {
      const reason = signal.aborted ? 'the API server stopped waiting' : explain(error);
      observer.warned(`no address was reserved for the Service ${keyOf(service.metadata)}: ${reason}`);
      return UNRESERVED;
    }
  }

  private async reserve(service: KubeObject, signal: AbortSignal): Promise<Admission> {
    const { reservations } = this;
    while (!reservations.isReady && !reservations.isPastLimit) await pause(POLL_MS, signal);
    for (let attempt = 0; attempt < MAX_ATTEMPTS && !reservations.isPastLimit; attempt++) {
      signal.throwIfAborted();
      const admission = await this.attempt(service, signal);
      if (admission) return admission;
    }
    return UNRESERVED;
  }

  /** Undefined where another try may do better. */
  private async attempt(service: KubeObject, signal: AbortSignal): Promise<Admission | undefined> {
    const { reservations, options } = this;
    // The API server will refuse this one, and what is on the host belongs to the one that exists.
    if (await options.virtual.site.cluster.get(SERVICES, service.metadata)) return {};
    const holder = await this.holderFor(service, signal);
    if (!holder) return undefined;
    const isReserved = reservations.reservedFor(holder) !== undefined;
    if (!isReserved && !(this.isCopy(holder, service) && hasAddress(holder))) return UNRESERVED;
    const filled = filledIn(service, holder, options.gateway.nodePortRange);
    const offered = holdingsOf(filled).filter((value) => !holdingsOf(service).includes(value));
    const isTaken = reservations.isAnyTaken(offered, service.metadata);
    const refusal = isTaken ? undefined : await this.refusalOf(filled);
    if (!isTaken && !refusal) {
      const mark = isReserved ? addressOf(holder) : undefined;
      return { service: mark ? withValueAt(filled, ['metadata', 'annotations', RESERVED_MARK], mark) : filled };
    }
    // A create of the same name has just won, perhaps with this very reservation.
    if (refusal?.code === 409) return {};
    if (isReserved) await reservations.release(holder);
    if (refusal) return this.after(refusal);
    return isReserved ? undefined : UNRESERVED;
  }

  /** A reservation, or what is in its way. Undefined where another create of this name came between. */
  private async holderFor(service: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
    const { reservations } = this;
    const present = await this.occupantOf(service, signal);
    if (present) {
      const reservedFor = reservations.reservedFor(present);
      const isOurs = reservedFor !== undefined && keyOf(reservedFor) === keyOf(service.metadata);
      if (!reservedFor || (isOurs && reservations.canReuse(present, service))) return present;
      if (!isOurs) throw new Error('its name on the host is reserved for a Service of another namespace');
      await reservations.release(present);
    }
    signal.throwIfAborted();
    return reservations.make(service).catch((error: unknown) => {
      if (hasCode(error, 409)) return undefined;
      throw error;
    });
  }

  /** What the host has at the copy's name. An earlier Service's copy that stays passes its addresses on. */
  private async occupantOf(service: KubeObject, signal: AbortSignal): Promise<KubeObject | undefined> {
    const name = this.route.naming.copyOf(service.metadata);
    for (const end = performance.now() + REMOVAL_MS; ;) {
      const present = await this.options.host.site.cluster.get(SERVICES, name);
      if (!present || !this.isCopy(present, service) || performance.now() > end) return present;
      await pause(POLL_MS, signal);
    }
  }

  private isCopy(object: KubeObject, { metadata }: KubeObject): boolean {
    return this.route.naming.claim(object, metadata, undefined).is === 'ours';
  }

  /** A dry run tells whether an address is in the tenant's range, though not whether it is free. */
  private async refusalOf(service: KubeObject): Promise<ApiError | undefined> {
    const trial = withValueAt(service, ['metadata', 'managedFields'], undefined);
    try {
      await this.options.virtual.site.cluster.create(SERVICES, trial, { dryRun: true });
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return error;
    }
  }

  /** Most refusals are of the Service itself, and its author is about to get the same. */
  private after(refusal: ApiError): Admission {
    const isOurFault = refusal.causes.some(({ field = '' }) => /^spec\.(clusterIP|ipFamil)/.test(field));
    if (!isOurFault && !lacksRight(refusal)) return {};
    const reason = isOurFault ? "give the tenant's cluster the host's Service range" : explain(refusal);
    this.options.observer.warned(`the tenant's cluster cannot be given the host's cluster IPs: ${reason}`);
    return UNRESERVED;
  }
}
