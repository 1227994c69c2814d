import { nameHash } from '../../../converge/names.js';
import { parsePath, parsePaths, valuesAt } from '../../../json/path.js';
import { at, listAt, objectAt, textAt, withValueAt, type Json, type JsonObject } from '../../../json/value.js';
import { exceeds } from '../../../kinds/quantity.js';
import { isBound, sizeOf } from '../../../kinds/volumes.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { editAt, isListed, requireClass, statusBack, wantStatus, without } from '../editing.js';
import { annotation, Untranslatable, type Companion, type KindSync, type SyncContext, type Write } from '../../kind.js';
import { finalizerOf, RETAINED_MARK, translatedName } from '../../mapping/names.js';
import { CLAIMS, STORAGE_CLASSES, VOLUMES } from '../../resources.js';
import { hostSelector } from '../../mapping/selectors.js';
import { keepsNames } from '../../mapping/translate.js';

const SNAPSHOTS: Resource = {
  group: 'snapshot.storage.k8s.io',
  version: 'v1',
  kind: 'VolumeSnapshot',
  plural: 'volumesnapshots',
  namespaced: true,
};
const PURPOSE = 'volume';
const DRIVER = 'vcsync.io';
const RECLAIM_POLICY = parsePath('spec.persistentVolumeReclaimPolicy');
/** On the tenant's claim, once its copy has been bound. */
const WAS_BOUND = 'vcsync.io/bound';
/** Beside it, `v1 TENANT DIGEST` for the name of the host's volume, or `v1 TENANT lost` once the copy has lost it. */
const BOUND_TO = 'vcsync.io/bound-to';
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
export const BETA_CLASS = 'volume.beta.kubernetes.io/storage-class';
/** What each cluster's own controllers note on a claim. */
const NOTES = /^(pv|volume|volume\.beta)\.kubernetes\.io\//;
const SIZE_AT = ['spec', 'resources', 'requests', 'storage'];

/** The class of a claim or a volume. As in Kubernetes, the older annotation comes before the field. */
export const classOf = (object: KubeObject): string | undefined =>
  textAt(object.metadata.annotations, BETA_CLASS) ?? textAt(object, 'spec', 'storageClassName');

function hostDataSource(reference: JsonObject, context: SyncContext): JsonObject {
  const resource = [CLAIMS, SNAPSHOTS].find(
    ({ group, kind }) => kind === reference.kind && group === (reference.apiGroup ?? ''),
  );
  const { namespace } = context.source.metadata;
  if (!resource || (reference.namespace ?? namespace) !== namespace) {
    throw new Untranslatable('spec.dataSource', 'only a claim or a snapshot of the same namespace can be a source');
  }
  return {
    ...reference,
    namespace: undefined,
    name: context.refer(resource, { namespace, name: textAt(reference, 'name') ?? '' }).name,
  };
}

/** Whether the tenant's controller may be about to bind the claim to one of the tenant's own volumes. */
function hasOwnVolume(context: SyncContext): boolean {
  const { source: claim } = context;
  // Without one, the claim may be refused for its class.
  context.follow(VOLUMES);
  return context.neighbours(VOLUMES).some(({ source: volume }) => {
    const reserved = at(volume, 'spec', 'claimRef');
    if (reserved)
      return (
        ['namespace', 'name'].every((key) => at(reserved, key) === at(claim.metadata, key)) &&
        (at(reserved, 'uid') ?? claim.metadata.uid) === claim.metadata.uid
      );
    const modes = listAt(volume, 'spec', 'accessModes');
    return (
      (textAt(volume, 'spec', 'storageClassName') ?? '') === (classOf(claim) ?? '') &&
      at(volume, 'spec', 'volumeMode') === at(claim, 'spec', 'volumeMode') &&
      listAt(claim, 'spec', 'accessModes').every((mode) => modes.includes(mode)) &&
      !exceeds(sizeOf(claim), at(volume, 'spec', 'capacity', 'storage'))
    );
  });
}

/** The class, the volume and the selector, such that the claim binds only to what is the tenant's or is allowed. */
function binding(context: SyncContext): JsonObject {
  const { source, tenant } = context;
  const named = textAt(source, 'spec', 'volumeName');
  const name = named === context.companion(PURPOSE).name ? undefined : named;
  const className = classOf(source);
  const selector = at(source, 'spec', 'selector');
  if (name && context.counterpart(VOLUMES, { name })?.source) {
    return {
      volumeName: context.refer(VOLUMES, { name }).name,
      storageClassName: staticClass(context, className),
      selector: undefined,
    };
  }
  if (name && !isListed(tenant.isolation.allow.volumeNames, name)) {
    throw new Untranslatable(
      'spec.volumeName',
      `"${name}" is neither a mirrored volume of the tenant nor in isolation.allow.volumeNames`,
    );
  }
  if (!name && (selector !== undefined || className === '' || hasOwnVolume(context))) {
    // A class that keeps its name may be one of the host's, and then only the selector limits the claim.
    const isLimitedByClass = selector === undefined && className && !keepsNames(context, VOLUMES);
    return {
      volumeName: undefined,
      storageClassName: staticClass(context, className),
      selector: isLimitedByClass ? undefined : hostSelector(tenant.name, selector, { selector: {} }),
    };
  }
  const storageClassName =
    className && requireClass(context, STORAGE_CLASSES, 'storageClasses', 'spec.storageClassName', className);
  return { volumeName: name, storageClassName, selector: undefined };
}

/**
 * The class that pairs a volume made by hand with its claims. It need not exist, and is never one of the host's, nor
 * empty: any claim of that class on the host could take the volume, and write its data where the tenant reads it.
 * Volumes under `naming: keep` have their own class on the host, and so must their claims.
 */
export function staticClass(context: SyncContext, name: string | undefined): string {
  if (keepsNames(context, VOLUMES)) return name ?? '';
  return name
    ? context.refer(STORAGE_CLASSES, { name }).name
    : translatedName(context.tenant.name, { name: 'class' }, 'no');
}

export function refuseAttributesClass(copy: KubeObject): void {
  if (at(copy, 'spec', 'volumeAttributesClassName'))
    throw new Untranslatable('spec.volumeAttributesClassName', 'these classes are not mirrored');
}

function translate(copy: KubeObject, context: SyncContext): KubeObject {
  const annotations = Object.fromEntries(
    Object.entries(copy.metadata.annotations ?? {}).filter(([key]) => !NOTES.test(key)),
  );
  const claim = { ...copy, metadata: { ...copy.metadata, annotations } };
  refuseAttributesClass(copy);
  // Of a claim that exists only the size can change, and only upwards: one that is linked again may be larger.
  if (context.copy)
    return exceeds(sizeOf(context.copy), sizeOf(claim)) ? withValueAt(claim, SIZE_AT, sizeOf(context.copy)) : claim;
  const sourced = ['spec.dataSource', 'spec.dataSourceRef'].reduce(
    (object, path) => editAt(object, path, (reference) => hostDataSource(reference, context)),
    claim,
  );
  return editAt(sourced, 'spec', (spec) => ({ ...spec, ...binding(context) }));
}

const wasRetained = (copy: KubeObject | undefined): boolean => at(copy?.metadata.annotations, RETAINED_MARK) === 'true';

/** Read live, since the tenant may have set it just before deleting the claim. */
async function isRetained(context: SyncContext): Promise<boolean> {
  const standIn = await context.read(VOLUMES, { name: context.companion(PURPOSE).name });
  return standIn ? valuesAt(standIn, RECLAIM_POLICY).includes('Retain') : wasRetained(context.copy);
}

/**
 * What the tenant sees its claim bound to. It says nothing of the host's volume, and deleting it deletes no data. Its
 * reclaim policy is the tenant's to change, and says whether the host's claim goes with the tenant's.
 */
const standInVolume: Companion = {
  purpose: PURPOSE,
  on: 'virtual',
  resource: VOLUMES,
  hostOwned: [RECLAIM_POLICY],
  translate(volume, context): KubeObject | undefined {
    const { source, copy: live } = context;
    const { namespace, name, uid } = source.metadata;
    if ((textAt(source, 'spec', 'volumeName') ?? volume.metadata.name) !== volume.metadata.name) return undefined;
    const claim = context.counterpart(CLAIMS, source.metadata)?.copy;
    const capacity =
      (claim && isBound(claim) && !claim.metadata.deletionTimestamp
        ? (at(claim, 'status', 'capacity') ?? { storage: sizeOf(claim) })
        : undefined) ?? at(live, 'spec', 'capacity');
    const { accessModes, volumeMode } = objectAt(source, 'spec');
    const spec = {
      capacity,
      accessModes,
      volumeMode,
      storageClassName: classOf(source),
      persistentVolumeReclaimPolicy: wasRetained(claim) ? 'Retain' : 'Delete',
      claimRef: { apiVersion: 'v1', kind: CLAIMS.kind, namespace, name, uid },
      csi: { driver: DRIVER, volumeHandle: volume.metadata.name },
    };
    // So the tenant's controller leaves the deleting of a released one to us.
    const metadata = { ...volume.metadata, annotations: { 'pv.kubernetes.io/provisioned-by': DRIVER } };
    return capacity === undefined ? undefined : { ...volume, metadata, spec };
  },
  wants: ({ copy }) => [
    copy && textAt(copy, 'status', 'phase') !== 'Bound'
      ? wantStatus('copy', copy, { ...objectAt(copy, 'status'), phase: 'Bound' })
      : undefined,
  ],
};

const boundToValue = (tenant: string, volume: string): string => `v1 ${tenant} ${volume}`;
const volumeDigestOf = (copy: KubeObject): string => nameHash(textAt(copy, 'spec', 'volumeName') ?? '');

/** Whether a copy that was once bound has no volume now, or another one. */
function hasLostBinding({ source, tenant }: SyncContext, copy: KubeObject): boolean {
  const { annotations = {}, finalizers = [] } = source.metadata;
  const { [WAS_BOUND]: wasBound, [BOUND_TO]: boundTo } = annotations;
  if (wasBound === undefined || copy.metadata.deletionTimestamp) return false;
  const isUnbound = textAt(copy, 'status', 'phase') === 'Pending';
  if (boundTo?.startsWith(boundToValue(tenant.name, '')))
    return isUnbound || boundTo !== boundToValue(tenant.name, volumeDigestOf(copy));
  // Where one cluster feeds several hosts, the copy that was bound may be another tenant's.
  const isShared = finalizers.some((one) => one.endsWith(finalizerOf('')) && one !== finalizerOf(tenant.name));
  return isUnbound && boundTo === undefined && !isShared;
}

/** The loss is noted on the tenant's claim, so that it is still reported once the host has provisioned a new volume. */
function reportLostBinding(context: SyncContext): Write {
  const { source } = context;
  context.refusePart(
    'spec.volumeName',
    "the host's claim lost the volume that it was bound to, as after a restore of the host, and its data may be gone; " +
      `check the data, then remove the annotation ${BOUND_TO} from this claim, or delete the claim and make it again`,
  );
  const next = withValueAt(source, ['metadata', 'annotations', BOUND_TO], boundToValue(context.tenant.name, 'lost'));
  return { on: 'source', label: `the annotation ${BOUND_TO}`, do: 'set', object: source, next, needsProof: true };
}

/** The host's status, with the conditions that the tenant's own controllers have set left as they are, in their order. */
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

function loss({ source, tenant, formerTenants }: SyncContext): string {
  const former = formerTenants.find((name) => source.metadata.finalizers?.includes(finalizerOf(name)));
  return former
    ? `it was bound for the tenant ${former}, and the tenant ${tenant.name} has no claim for it on the host; to get a new, empty volume, ` +
        `remove its finalizer ${finalizerOf(former)}, delete it and make it again`
    : "the host's claim was deleted, and its data may be gone; no empty volume takes its place until this claim is deleted and made again";
}

function wants(context: SyncContext): (Write | undefined)[] {
  const { source, copy } = context;
  if (textAt(copy, 'status', 'phase') === 'Lost')
    context.warn('status.phase', "the host's claim has lost its volume, and its data may be gone");
  if (!copy || source.metadata.deletionTimestamp) return [];
  const lost = hasLostBinding(context, copy) ? reportLostBinding(context) : undefined;
  if (!isBound(copy)) return [lost];
  const standIn = context.companion(PURPOSE).live;
  const volumeName = textAt(source, 'spec', 'volumeName') ?? standIn?.metadata.name;
  // Bound to a volume that is not there yet, the tenant's controller would call the claim lost.
  const bound = volumeName && { 'pv.kubernetes.io/bind-completed': 'yes' };
  const isFirstBinding = source.metadata.annotations?.[WAS_BOUND] === undefined;
  const boundTo = isFirstBinding ? { [BOUND_TO]: boundToValue(context.tenant.name, volumeDigestOf(copy)) } : undefined;
  const annotations = { ...source.metadata.annotations, ...bound, ...boundTo, [WAS_BOUND]: 'true' };
  const next = withValueAt(
    { ...source, metadata: { ...source.metadata, annotations } },
    ['spec', 'volumeName'],
    volumeName,
  );
  if (!volumeName) return [];
  return [
    { on: 'source', label: 'its binding', do: 'set', object: source, next },
    statusBack(context, (status) => withTenantConditions(status, source)),
  ];
}

export const claims: KindSync = {
  resource: CLAIMS,
  withheld: [WAS_BOUND, BOUND_TO].map(annotation),
  translate,
  wants,
  finalizer: true,
  isRetained,
  companions: [standInVolume],
  compared: (copy) => ({
    ...without(copy, parsePaths('spec')),
    spec: { resources: { requests: { storage: sizeOf(copy) } } },
  }),
  isSpent: ({ source }) => textAt(source.metadata.annotations, WAS_BOUND) !== undefined,
  loss,
  hostRights: [{ resource: STORAGE_CLASSES, verbs: ['get'] }],
};
