import { randomInt } from 'node:crypto';
import PQueue from 'p-queue';
import { numberAt, textAt, withValueAt } from '../json/value.js';
import { pause } from '../kube/abort.js';
import { explainError, hasCode, lacksPermission } from '../kube/errors.js';
import { keyOf, type KubeObject } from '../kube/object.js';
import { selects } from '../kube/selector.js';
import { isMoving } from '../mirror/kinds/services/cluster-ip-move.js';
import { forbiddenAddress, isControlPlaneService } from '../mirror/kinds/services/services.js';
import { SERVICES } from '../mirror/resources.js';
import type { SyncSpec } from '../mirror/mapping/sync-spec.js';
import type { AdmissionDecision, ServiceReview } from './admission.js';
import { AllocationRefused } from './allocation-refusal.js';
import { allocatedValuesOf } from '../mirror/kinds/services/service-fields.js';
import { withHostValues, needsAllocation, reservationSpec, withoutValuesHeldBy } from './allocation.js';
import type { GatewayOptions } from './options.js';
import { asProbe, HostProbes } from './host-probes.js';
import { getAtCopyName } from './host-reads.js';
import type { Reservations } from './reservations.js';
import { NewServiceAllocator } from './new-service-allocator.js';
import { decisionAfterDryRun, concernsAddresses, isOwnDryRun, dryRunInTenant, UNRESERVED } from './tenant-dry-run.js';
import { allocationOf, withAllocatedValues, type UpdateAllocation } from './update-allocation.js';

const MAX_ATTEMPTS = 4;
/** Tenants share the host's connections and its rate limit, which a burst of new Services must not use up. */
const CONCURRENCY = 16;
const READY_POLL_MS = 50;
/** The pause between attempts while one of the tenant's own copies, perhaps of a deleted Service, holds a value. */
const RELEASE_POLL_MS = 300;
const NAME_ALPHABET = 'bcdfghjklmnpqrstvwxz2456789';

/**
 * Applies `generateName` as the API server would. It does so only after admission, but the reservation needs the name.
 */
function withGeneratedName(service: KubeObject): KubeObject {
  const stem = textAt(service.metadata, 'generateName');
  if (service.metadata.name || !stem) return service;
  const suffix = Array.from({ length: 5 }, () => NAME_ALPHABET.charAt(randomInt(NAME_ALPHABET.length))).join('');
  return withValueAt(service, ['metadata', 'name'], stem.slice(0, 58) + suffix);
}

/** Returns undefined if the caller should try again. */
type AdmissionAttempt = () => Promise<AdmissionDecision | undefined>;

/**
 * Makes a Service's cluster IPs and node ports agree with the host's. It fills in those that the Service omits, and
 * rejects those that the host cannot allocate. After any other failure, it admits the Service unchanged.
 */
export class ServiceAdmission {
  private readonly queue = new PQueue({ concurrency: CONCURRENCY });
  private readonly probes: HostProbes;
  private readonly newServices: NewServiceAllocator;

  constructor(
    private readonly options: GatewayOptions,
    private readonly syncSpec: SyncSpec,
    private readonly reservations: Reservations,
  ) {
    this.probes = new HostProbes(options, reservations);
    this.newServices = new NewServiceAllocator(options, syncSpec, reservations, this.probes);
  }

  /** The signal aborts when the API server has stopped waiting. */
  async admit(review: ServiceReview, signal: AbortSignal): Promise<AdmissionDecision> {
    const service = withGeneratedName(review.service);
    const attempt = this.attemptFor({ ...review, service }, signal);
    if (!attempt) return {};
    try {
      return await this.queue.add(async () => this.retry(attempt, service, signal));
    } catch (error) {
      const reason = signal.aborted ? 'the API server stopped waiting' : explainError(error);
      this.options.observer.warned(`no address was reserved for the Service ${keyOf(service.metadata)}: ${reason}`);
      return UNRESERVED;
    }
  }

  /** Returns undefined if the host does not need to be asked. */
  private attemptFor({ service, old, isDryRun }: ServiceReview, signal: AbortSignal): AdmissionAttempt | undefined {
    const isMirrored =
      selects(this.syncSpec.from, service) &&
      !isControlPlaneService(service) &&
      forbiddenAddress(service, this.options.tenant) === undefined;
    if (!isMirrored || !needsAllocation(service) || !/^[a-z0-9-]{1,63}$/.test(service.metadata.name)) return undefined;
    // Let the mirror finish moving a Service to another cluster IP, even back to one that the host refuses.
    const allocation = old && !isMoving(old) ? allocationOf(service, old) : undefined;
    if (old && !allocation) return undefined;
    if (isDryRun) {
      const request = allocation?.request ?? service;
      return isOwnDryRun(service) || allocatedValuesOf(request).length === 0
        ? undefined
        : async () => this.checkDryRun(request);
    }
    return old && allocation
      ? async () => this.allocateForUpdate(service, old, allocation)
      : async () => this.newServices.attempt(service, signal);
  }

  private async retry(attempt: AdmissionAttempt, service: KubeObject, signal: AbortSignal): Promise<AdmissionDecision> {
    const { reservations } = this;
    while (!reservations.isReady && !reservations.isPastLimit) await pause(READY_POLL_MS, signal);
    let firstRefusal: AllocationRefused | undefined;
    for (let count = 0; count < MAX_ATTEMPTS && !reservations.isPastLimit; count++) {
      signal.throwIfAborted();
      try {
        const decision = await attempt();
        if (decision) return decision;
      } catch (error) {
        if (!(error instanceof AllocationRefused)) throw error;
        // The tenant's own copy may have been deleted between the refusal and the lookup, so deny only the second time.
        if (firstRefusal?.value === error.value) return { denial: error.causeIn(service) };
        if (await this.probes.isHeldByTenant(error.value)) await pause(RELEASE_POLL_MS, signal);
        else firstRefusal = error;
      }
    }
    return firstRefusal ? { denial: firstRefusal.causeIn(service) } : UNRESERVED;
  }

  /**
   * Removes the values that the Service's copy already holds. An update has such values when the mirror writes the
   * host's node ports or cluster IP into the tenant's Service.
   */
  private async withoutValuesOfCopy(request: KubeObject): Promise<KubeObject> {
    const { mapper } = this.syncSpec;
    const present = await getAtCopyName(this.options, SERVICES, mapper.copyOf(request.metadata));
    const isCopy = present && mapper.ownerOf(present, request.metadata, undefined).is === 'ours';
    return withoutValuesHeldBy(isCopy ? present : undefined, request);
  }

  private async checkDryRun(request: KubeObject): Promise<AdmissionDecision> {
    const unallocated = await this.withoutValuesOfCopy(request);
    if (allocatedValuesOf(unallocated).length > 0) await this.probes.checkWithoutWriting(unallocated);
    return {};
  }

  private async allocateForUpdate(
    service: KubeObject,
    old: KubeObject,
    allocation: UpdateAllocation,
  ): Promise<AdmissionDecision | undefined> {
    const { options } = this;
    const request = { ...allocation.request, spec: reservationSpec(allocation.request) };
    const unallocated = await this.withoutValuesOfCopy(allocation.request);
    const namesAll = allocation.ports.every((port) => numberAt(port, 'nodePort'));
    if (allocation.address === 'none' && namesAll && allocatedValuesOf(unallocated).length === 0) return {};

    // A Service that only prefers a second IP family gets none if either cluster lacks that family.
    const withOneFamily = async (): Promise<AdmissionDecision | undefined> => {
      const rest = allocationOf(service, old, false);
      return rest ? this.allocateForUpdate(service, old, rest) : {};
    };
    const onHost = await this.probes.allocate(unallocated).catch((error: unknown) => {
      if (allocation.address === 'second' && hasCode(error, 422) && concernsAddresses(error)) return undefined;
      throw error;
    });
    if (!onHost) return withOneFamily();

    const filled = withHostValues(request, onHost, options.gateway.nodePortRange);
    const updated = withAllocatedValues(service, old, allocation, filled);
    const offered = allocatedValuesOf(updated).filter(
      (value) => ![service, old].flatMap(allocatedValuesOf).includes(value),
    );
    if (offered.length === 0) return {};
    if (this.reservations.isAnyTaken(offered, service.metadata)) return undefined;
    if (allocation.address === 'none') return { service: updated };

    // Any other refusal concerns the probe Service only, so the update is admitted.
    const refusal = await dryRunInTenant(options, asProbe(filled));
    if (!refusal || !(concernsAddresses(refusal) || lacksPermission(refusal))) return { service: updated };
    return allocation.address === 'second' ? withOneFamily() : decisionAfterDryRun(options, refusal);
  }
}
