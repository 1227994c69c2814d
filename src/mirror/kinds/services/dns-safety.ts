import { isIP } from 'node:net';
import { FieldOwnership } from '../../../compare/ownership.js';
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
// network. Unless the Service's copy has that address, it may belong to someone else. Such a Service is hidden from
// CoreDNS by a label. If possible, it is then moved to its copy's address, which protects the clients of any DNS
// server.

export const HIDDEN_LABEL = 'vcsync.io/hidden-from-dns';

export const isHiddenFromDns = ({ metadata }: KubeObject): boolean =>
  textAt(metadata.labels, HIDDEN_LABEL) !== undefined;

/**
 * Sets or removes the label. Its value identifies the tenant and the object, because several tenants can share a
 * cluster and must not remove each other's label. A label from an exported manifest or a former tenant name is removed.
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

/**
 * Guesses whether two addresses are in one Service range, which not every client can read. The largest usual ranges are
 * a /12 and a /64.
 */
function mayShareRange(a: string, b: string): boolean {
  return isInRanges([`${a}/${isIP(a) === 6 ? 64 : 12}`], b);
}

/** The problem stays until the owner removes the annotation. Only the owner knows which clients use the old address. */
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

/**
 * Hides a Service from DNS while its copy cannot be written, or still belongs to an earlier Service of the same name.
 */
export function hideWhileCopyIsPending(context: SyncContext): Writes {
  const { source, copy, isDryRun } = context;
  const isOnCopy = addressesOf(source).every((address) => addressesOf(copy).includes(address));
  return isOnCopy || isDryRun || !context.cache.counterpart(PODS, source.metadata) ? [] : [setHidden(context, true)];
}

/** Reports a Service whose cluster IPs differ from its copy's, and returns the writes that keep them out of DNS. */
export function dnsSafetyWrites(context: SyncContext): Writes {
  const { source, copy, isDryRun } = context;
  if (isMoving(source)) {
    if (context.cache.counterpart(PODS, source.metadata)) return finishMove(source, copy);
    // Only the tenant whose Pods use the address may finish a move, because this tenant's copy may have another
    // address.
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
  // `vcsync plan` creates no copy, so the host has not been asked for an address.
  if (isDryRun && addressOf(copy) === undefined) return [];

  const hostAddresses = addressesOf(copy).join(', ');
  const problem = `the host did not give this Service the cluster IP ${missingOnHost.join(', ')}`;
  // If Pods are not mirrored, the tenant's DNS serves the tenant's own network, where the address is correct.
  if (!context.cache.counterpart(PODS, source.metadata)) {
    if (hostAddresses)
      context.problems.warn('spec.clusterIP', `${problem}. The host's Pods reach this Service at ${hostAddresses}`);
    return [setHidden(context, false)];
  }

  const hide = setHidden(context, true);
  if (!copy || !hostAddresses) {
    // In all other cases, the reason why the copy was not created or updated has already been reported.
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
  const isChosen = new FieldOwnership(source.metadata.managedFields).otherManagers(['spec', 'clusterIP']).length > 0;
  return [hide, beginMove(source, copy, isChosen || hostRefusedAddresses(source, copy))];
}
