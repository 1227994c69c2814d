// Binds the tenant's PersistentVolumeClaim (PVC) once the host has bound its copy, and reports a binding that is lost.
import { nameHash } from '../../../converge/names.js';
import { listAt, objectAt, textAt, withValueAt, type Json } from '../../../json/value.js';
import { isBound } from '../../../kinds/volumes.js';
import type { KubeObject } from '../../../kube/object.js';
import { finalizerOf } from '../../mapping/names.js';
import type { SyncContext } from '../../sync-context.js';
import type { Write } from '../../write.js';
import { copyStatus } from '../write-builders.js';
import { VOLUME_PURPOSE } from './claim-translation.js';

/** An annotation on the tenant's PVC. It is set once the copy has been bound. */
export const WAS_BOUND = 'vcsync.io/bound';
/**
 * An annotation that is set with `WAS_BOUND`. It is `v1 TENANT DIGEST`, with a digest of the name of the host's volume,
 * or `v1 TENANT lost` once the copy has lost that volume.
 */
export const BOUND_TO = 'vcsync.io/bound-to';
/** The conditions that report work on the volume, which only the host does. */
const HOST_CONDITIONS = [
  'Resizing',
  'FileSystemResizePending',
  'ControllerResizeError',
  'NodeResizeError',
  'ModifyingVolume',
  'ModifyVolumeError',
];
/** Each cluster's own controller sets this condition, from the Pods that it sees. */
const UNUSED = 'Unused';

export const wasBound = (claim: KubeObject): boolean =>
  claim.kind === 'PersistentVolumeClaim' && claim.metadata.annotations?.[WAS_BOUND] !== undefined;

const boundToValue = (tenant: string, volume: string): string => `v1 ${tenant} ${volume}`;

/** The value of `BOUND_TO` for a PVC whose copy is bound. */
export const boundToCopy = (tenant: string, copy: KubeObject): string =>
  boundToValue(tenant, nameHash(textAt(copy, 'spec', 'volumeName') ?? ''));

/** Whether a copy that was once bound has no volume now, or another one. */
function hasLostBinding({ source, tenant }: SyncContext, copy: KubeObject): boolean {
  const { annotations = {}, finalizers = [] } = source.metadata;
  const boundTo = annotations[BOUND_TO];
  if (!wasBound(source) || copy.metadata.deletionTimestamp) return false;
  const isUnbound = textAt(copy, 'status', 'phase') === 'Pending';
  if (boundTo?.startsWith(boundToValue(tenant.name, '')))
    return isUnbound || boundTo !== boundToCopy(tenant.name, copy);
  // If one cluster is mirrored to several hosts, the copy that was bound may belong to another tenant.
  const isShared = finalizers.some((one) => one.endsWith(finalizerOf('')) && one !== finalizerOf(tenant.name));
  return isUnbound && boundTo === undefined && !isShared;
}

/** The loss is noted on the tenant's PVC, so that it is still reported once the host has provisioned a new volume. */
export function reportLostVolume(claim: KubeObject, copy: KubeObject, context: SyncContext): Write | undefined {
  const { tenant, problems } = context;
  if (textAt(copy, 'status', 'phase') === 'Lost')
    problems.warn('status.phase', "the host's claim has lost its volume, and its data may be gone");
  if (claim.metadata.deletionTimestamp || !hasLostBinding(context, copy)) return undefined;
  problems.refusePart(
    'spec.volumeName',
    "the host's claim lost the volume that it was bound to, as after a restore of the host, and its data may be gone; " +
      `check the data, then remove the annotation ${BOUND_TO} from this claim, or delete the claim and make it again`,
  );
  if (isBound(copy)) return undefined;
  const next = withValueAt(claim, ['metadata', 'annotations', BOUND_TO], boundToValue(tenant.name, 'lost'));
  return { on: 'source', label: `the annotation ${BOUND_TO}`, do: 'update', object: claim, next, needsLiveRead: true };
}

/**
 * Returns the volume for the tenant's PVC, once the copy is bound. It is undefined until that volume exists, because
 * the tenant's controller marks a PVC as lost if it is bound to a missing volume.
 */
function volumeToBind(claim: KubeObject, copy: KubeObject, { cache }: SyncContext): string | undefined {
  if (claim.metadata.deletionTimestamp || !isBound(copy)) return undefined;
  return textAt(claim, 'spec', 'volumeName') ?? cache.companion(VOLUME_PURPOSE).live?.metadata.name;
}

export function bindToPlaceholderVolume(claim: KubeObject, copy: KubeObject, context: SyncContext): Write | undefined {
  const volumeName = volumeToBind(claim, copy, context);
  if (!volumeName) return undefined;
  const annotations = {
    ...claim.metadata.annotations,
    'pv.kubernetes.io/bind-completed': 'yes',
    ...(!wasBound(claim) && { [BOUND_TO]: boundToCopy(context.tenant.name, copy) }),
    [WAS_BOUND]: 'true',
  };
  const next = withValueAt(
    { ...claim, metadata: { ...claim.metadata, annotations } },
    ['spec', 'volumeName'],
    volumeName,
  );
  return { on: 'source', label: 'its binding', do: 'update', object: claim, next };
}

/**
 * Returns the host's status, plus the conditions that the tenant's own controllers have set. The tenant's order is
 * kept.
 */
function withTenantConditions(status: Json | undefined, source: KubeObject): Json {
  const typeOf = (condition: Json): string => textAt(condition, 'type') ?? '';
  const fromHost = listAt(status, 'conditions').filter((condition) => typeOf(condition) !== UNUSED);
  const present = listAt(source, 'status', 'conditions');
  const conditions = [
    ...present.flatMap<Json>(
      (own) =>
        fromHost.find((one) => typeOf(one) === typeOf(own)) ?? (HOST_CONDITIONS.includes(typeOf(own)) ? [] : [own]),
    ),
    ...fromHost.filter((one) => !present.some((own) => typeOf(own) === typeOf(one))),
  ];
  return { ...objectAt(status), conditions: conditions.length > 0 ? conditions : undefined };
}

export function copyStatusOnceBound(claim: KubeObject, copy: KubeObject, context: SyncContext): Write | undefined {
  return volumeToBind(claim, copy, context) ? copyStatus(claim, copy, withTenantConditions) : undefined;
}
