import { textAt } from '../../../json/value.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import type { Counterpart, SyncContext } from '../../sync-context.js';
import { UID_MARK } from '../../mapping/names.js';
import { SERVICES } from '../../resources.js';
import { addressesOf, addressOf } from './service-fields.js';
import { isHiddenFromDns } from './dns-safety.js';
import { beforeMove } from './cluster-ip-move.js';

/** A Service that was re-created with another address still has the old one's copy, which is about to be replaced. */
function isStale(copy: KubeObject, source: KubeObject): boolean {
  return textAt(copy.metadata.annotations, UID_MARK) !== source.metadata.uid && addressOf(copy) !== addressOf(source);
}

/**
 * Returns the Service address to write into a Pod. It is the copy's address, because on the host the tenant's cluster
 * IP may belong to someone else. A Pod that is being created waits until the Service has a copy.
 */
export function addressForPods({ source, copy, isBlocked }: Counterpart, context: SyncContext): string | undefined {
  if (!source || addressesOf(beforeMove(source)).length === 0) return undefined;
  if (copy && !isStale(copy, source)) return addressesOf(copy)[0];
  if (context.isDryRun) return addressOf(source);
  // A temporary error on the host also hides a Service. A Pod can start without that Service's variables, but its DNS
  // server can never change, so it keeps waiting for the DNS Service.
  const canStartWithout = isHiddenFromDns(source) && keyOf(source.metadata) !== context.tenant.dnsService;
  if (context.copy || isBlocked || canStartWithout) return addressesOf(copy)[0];
  context.cache.counterpart(SERVICES, source.metadata);
  context.needs.waitFor(`the Service ${source.metadata.name} is on its way to the host`);
  return undefined;
}
