import { isIP } from 'node:net';
import { Ownership } from '../../../compare/ownership.js';
import { nameHash } from '../../../converge/names.js';
import { textAt, withValueAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { isInRanges } from '../allow-lists.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write, Writes } from '../../write.js';
import { PODS } from '../../resources.js';
import { addressesOf, addressOf } from './service-fields.js';
import { beginMove, finishMove, isMoving, MOVE_ANNOTATION, moveOf } from './cluster-ip-move.js';
import { hostRefusedAddresses } from './allocation-requests.js';

// The tenant's DNS answers with the cluster IP of the tenant's Service, and Pods use that address on the host's
// network. Unless the Service's copy holds it there, it may be someone else's. Such a Service is hidden from CoreDNS by
// a label. Where it can be, it is then moved to its copy's address, which protects clients of any DNS server.

export const HIDDEN_LABEL = 'vcsync.io/hidden-from-dns';

export const isHiddenFromDns = ({ metadata }: KubeObject): boolean =>
  textAt(metadata.labels, HIDDEN_LABEL) !== undefined;

/**
 * The label's value says which tenant set it, and on which object. One cluster can be several tenants, and none may
 * remove another's label. A label that came along with an export, or that is a former tenant name's, is removed.
 */
function setHidden(context: SyncContext, isHidden: boolean): Write | undefined {
  const { source, tenant, history } = context;
  const suffix = `.${nameHash(source.metadata.uid ?? '')}`;
  const ours = nameHash(tenant.name) + suffix;
  const current = textAt(source.metadata.labels, HIDDEN_LABEL);
  const value = isHidden ? ours : undefined;
  if (current === value) return undefined;
  const isOurs = [tenant.name, ...history.formerTenants].some((name) => current === nameHash(name) + suffix);
  if (!isOurs && current?.endsWith(suffix)) {
    if (!isHidden)
      context.problems.warn(
        `metadata.labels["${HIDDEN_LABEL}"]`,
        'another vcsync tenant has hidden this Service from DNS. If that tenant no longer mirrors this cluster, remove the label',
      );
    return undefined;
  }
  const next = withValueAt(source, ['metadata', 'labels', HIDDEN_LABEL], value);
  return {
    on: 'source',
    label: isHidden ? 'hiding it from DNS' : 'showing it in DNS',
    do: 'update',
    object: source,
    next,
  };
}

/** Neither cluster tells its Service range to every client. The largest usual ones are a /12 and a /64. */
function mayShareRange(a: string, b: string): boolean {
  return isInRanges([`${a}/${isIP(a) === 6 ? 64 : 12}`], b);
}

/** Stands until the owner removes the annotation, since only they know which clients still use the old address. */
function reportFinishedMove(context: SyncContext): void {
  const move = moveOf(context.source);
  const [before, now] = [addressesOf({ spec: move?.spec }).join(', '), addressesOf(context.source).join(', ')];
  if (!move?.needsOwnerAction || before === now || now === '') return;
  context.problems.blockPart(
    'spec.clusterIP',
    `the host did not give this Service the cluster IP ${before}, so its cluster IP was changed. Pods reach this Service at ${now}. ` +
      `If a manifest or client names ${before}, remove it there. Then remove the annotation ${MOVE_ANNOTATION}`,
  );
}

/** For a Service whose copy could not be written, or is still that of an earlier Service of its name. */
export function hideWhileCopyIsPending(context: SyncContext): Writes {
  const { source, copy, isDryRun } = context;
  const isOnCopy = addressesOf(source).every((address) => addressesOf(copy).includes(address));
  return isOnCopy || isDryRun || !context.cache.counterpart(PODS, source.metadata) ? [] : [setHidden(context, true)];
}

/** Reports a Service whose cluster IPs are not its copy's, and returns the writes that keep DNS from giving them out. */
export function dnsSafetyWrites(context: SyncContext): Writes {
  const { source, copy, isDryRun } = context;
  if (isMoving(source)) {
    if (context.cache.counterpart(PODS, source.metadata)) return finishMove(source, copy);
    // A move is for the tenant whose Pods use the address, and this tenant's copy may have another one.
    context.problems.warn(
      'spec.type',
      'this Service is of type ExternalName while its cluster IP is being changed. Only a tenant that mirrors Pods ' +
        'finishes the change. If there is none, delete and re-create the Service',
    );
    return [];
  }
  const missingOnHost = addressesOf(source).filter((address) => !addressesOf(copy).includes(address));
  if (missingOnHost.length === 0) {
    reportFinishedMove(context);
    return [setHidden(context, false)];
  }
  // A plan makes no copy, and asks the host for no address.
  if (isDryRun && addressOf(copy) === undefined) return [];

  const hostAddresses = addressesOf(copy).join(', ');
  const problem = `the host did not give this Service the cluster IP ${missingOnHost.join(', ')}`;
  // Without mirrored Pods, the tenant's DNS serves a network of its own, in which the address is right.
  if (!context.cache.counterpart(PODS, source.metadata)) {
    if (hostAddresses)
      context.problems.warn('spec.clusterIP', `${problem}. The host's Pods reach this Service at ${hostAddresses}`);
    return [setHidden(context, false)];
  }

  const hide = setHidden(context, true);
  if (!copy || !hostAddresses) {
    // In the other cases, whatever keeps the copy from being created or updated has been reported.
    if (addressOf(copy) === 'None')
      context.problems.blockPart(
        'spec.clusterIP',
        `${problem}, because its copy is headless. Delete the Service and create it again`,
      );
    return [hide];
  }
  const explanation = `${problem}, so its DNS name does not work. Pods reach this Service at ${hostAddresses}.`;
  if (addressOf(source) === addressOf(copy)) {
    // Only the second IP family differs, as on a single-stack host. Clients of the first address notice no change.
    context.problems.warn('spec.clusterIPs', `${explanation} Set ipFamilyPolicy to SingleStack`);
    return [hide, beginMove(source, copy, false)];
  }
  if (!mayShareRange(addressOf(source) ?? '', addressOf(copy) ?? '')) {
    context.problems.warn('spec.clusterIP', `${explanation} Give both clusters the same Service range`);
    return [hide];
  }
  context.problems.blockPart(
    'spec.clusterIP',
    `${explanation} Delete and re-create the Service, with no clusterIP set, and check that both clusters have the same Service range`,
  );
  const isChosen = new Ownership(source.metadata.managedFields).others(['spec', 'clusterIP']).length > 0;
  return [hide, beginMove(source, copy, isChosen || hostRefusedAddresses(source, copy))];
}
