import { textAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';
import { PURPOSE_LABEL, TENANT_LABEL, UID_MARK } from '../../mapping/names.js';
import { SERVICES } from '../../resources.js';
import { addressOf, typeOf } from './service-fields.js';

// A reservation is a host Service that the gateway creates during admission, to hold a cluster IP and node ports. It
// has the copy's name, and gets the copy's marks once the tenant's Service exists. The mirror then treats it as a stale
// copy, and patches it. If no patch can turn it into the copy, it is deleted, and the source loses its annotation.

/** The value of a reservation's purpose label. */
export const RESERVATION_PURPOSE = 'reservation';
/** A reservation has this in place of its source's UID, so that the mirror treats it as a stale copy. */
export const RESERVED_UID = 'reserved';
/** An annotation on the tenant's Service. It holds the address that was reserved. */
export const RESERVED_MARK = 'vcsync.io/reserved-ip';
/**
 * An annotation on the tenant's Service. It lists the node ports that the gateway found free on the host for an update.
 */
export const RESERVED_PORTS_ANNOTATION = 'vcsync.io/reserved-node-ports';

/** The gateway deletes a reservation after 10 s. The rest of this time allows for clock skew. */
const RESERVATION_WAIT_MS = 30_000;
const HANDOVER_MS = 5000;
const RESERVATION_POLL_MS = 1000;
/** The annotation is ignored on a Service that is older than this. The time allows for clock skew. */
const MARK_MAX_AGE_MS = 60_000;

/** Whether the gateway has just made this Service to hold an address, and will either hand it over or delete it. */
function isFreshReservation({ metadata }: KubeObject, { tenant, nowMs }: SyncContext): boolean {
  const { [TENANT_LABEL]: owner, [PURPOSE_LABEL]: purpose } = metadata.labels ?? {};
  const ageMs = nowMs - Date.parse(metadata.creationTimestamp ?? '');
  return owner === tenant.name && purpose === RESERVATION_PURPOSE && ageMs < RESERVATION_WAIT_MS;
}

export function hasReservedAddress(source: KubeObject | undefined): boolean {
  const reserved = textAt(source?.metadata.annotations, RESERVED_MARK);
  return reserved !== undefined && reserved === addressOf(source);
}

/**
 * Whether the copy is a reservation that a restore has made for a LoadBalancer Service. Some clouds set up a load
 * balancer only on a create, so such a reservation is deleted, and the copy asks for its values.
 */
export function isReservedForLoadBalancer(source: KubeObject, copy: KubeObject): boolean {
  return typeOf(source) === 'LoadBalancer' && textAt(copy.metadata.annotations, UID_MARK) === RESERVED_UID;
}

/** Waits until the gateway has turned its reservation into the copy, if it has made one for this Service. */
export function waitForHandover(context: SyncContext): void {
  const { source, copy, otherAtCopyName, tenant, isDryRun, nowMs, cache, needs } = context;
  const reason = 'its reservation is being handed over';
  if (otherAtCopyName && isFreshReservation(otherAtCopyName, context)) needs.waitFor(reason, RESERVATION_POLL_MS);
  if (copy || isDryRun || !tenant.gateway || !hasReservedAddress(source)) return;
  if (nowMs - Date.parse(source.metadata.creationTimestamp ?? '') > MARK_MAX_AGE_MS) return;
  // This lookup ends the wait when the copy appears. Nothing would show a lost reservation, so the wait has a limit.
  cache.counterpart(SERVICES, source.metadata);
  needs.waitAtMost(HANDOVER_MS, reason);
}
