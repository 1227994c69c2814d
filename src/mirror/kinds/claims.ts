import { parsePath, parsePaths, valuesAt } from '../../json/path.js';
import { at, listAt, objectAt, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import { exceeds } from '../../kinds/quantity.js';
import { isBound, sizeOf } from '../../kinds/volumes.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import { editAt, isListed, requireClass, statusBack, wantStatus, without } from '../editing.js';
import { annotation, Untranslatable, type Companion, type MirroredKind, type Scene, type Want } from '../kind.js';
import { RETAINED_MARK, translatedName } from '../naming.js';
import { CLAIMS, STORAGE_CLASSES, VOLUMES } from '../resources.js';
import { hostSelector } from '../selectors.js';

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
const BETA_CLASS = 'volume.beta.kubernetes.io/storage-class';
/** What each cluster's own controllers note on a claim. */
const NOTES = /^(pv|volume|volume\.beta)\.kubernetes\.io\//;
const SIZE_AT = ['spec', 'resources', 'requests', 'storage'];

const classOf = (claim: KubeObject): string | undefined =>
  textAt(claim.metadata.annotations, BETA_CLASS) ?? textAt(claim, 'spec', 'storageClassName');

function hostDataSource(reference: JsonObject, scene: Scene): JsonObject {
  const resource = [CLAIMS, SNAPSHOTS].find(
    ({ group, kind }) => kind === reference.kind && group === (reference.apiGroup ?? ''),
  );
  const { namespace } = scene.source.metadata;
  if (!resource || (reference.namespace ?? namespace) !== namespace) {
    throw new Untranslatable('spec.dataSource', 'only a claim or a snapshot of the same namespace can be a source');
  }
  return {
    ...reference,
    namespace: undefined,
    name: scene.refer(resource, { namespace, name: textAt(reference, 'name') ?? '' }).name,
  };
}

/** Whether the tenant's controller may be about to bind the claim to one of the tenant's own volumes. */
function hasOwnVolume(scene: Scene): boolean {
  const { source: claim } = scene;
  // Without one, the claim may be refused for its class.
  scene.follow(VOLUMES);
  return scene.neighbours(VOLUMES).some(({ source: volume }) => {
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
function binding(scene: Scene): JsonObject {
  const { source, tenant } = scene;
  const named = textAt(source, 'spec', 'volumeName');
  const name = named === scene.companion(PURPOSE).name ? undefined : named;
  const className = classOf(source);
  const selector = at(source, 'spec', 'selector');
  if (name && scene.counterpart(VOLUMES, { name })?.source) {
    return {
      volumeName: scene.refer(VOLUMES, { name }).name,
      storageClassName: staticClass(scene, className),
      selector: undefined,
    };
  }
  if (name && !isListed(tenant.isolation.allow.volumeNames, name)) {
    throw new Untranslatable(
      'spec.volumeName',
      `"${name}" is neither a mirrored volume of the tenant nor in isolation.allow.volumeNames`,
    );
  }
  if (!name && (selector !== undefined || className === '' || hasOwnVolume(scene))) {
    return {
      volumeName: undefined,
      storageClassName: staticClass(scene, className),
      selector: selector === undefined && className ? undefined : hostSelector(tenant.name, selector, { selector: {} }),
    };
  }
  const storageClassName =
    className && requireClass(scene, STORAGE_CLASSES, 'storageClasses', 'spec.storageClassName', className);
  return { volumeName: name, storageClassName, selector: undefined };
}

/**
 * The class that pairs a volume made by hand with its claims. It need not exist, and is never one of the host's, nor
 * empty: any claim of that class on the host could take the volume, and write its data where the tenant reads it.
 */
export function staticClass(scene: Scene, name: string | undefined): string {
  return name
    ? scene.refer(STORAGE_CLASSES, { name }).name
    : translatedName(scene.tenant.name, { name: 'class' }, 'no');
}

export function refuseAttributesClass(copy: KubeObject): void {
  if (at(copy, 'spec', 'volumeAttributesClassName'))
    throw new Untranslatable('spec.volumeAttributesClassName', 'these classes are not mirrored');
}

function translate(copy: KubeObject, scene: Scene): KubeObject {
  const annotations = Object.fromEntries(
    Object.entries(copy.metadata.annotations ?? {}).filter(([key]) => !NOTES.test(key)),
  );
  const claim = { ...copy, metadata: { ...copy.metadata, annotations } };
  refuseAttributesClass(copy);
  // Of a claim that exists only the size can change, and only upwards: one that is linked again may be larger.
  if (scene.copy)
    return exceeds(sizeOf(scene.copy), sizeOf(claim)) ? withValueAt(claim, SIZE_AT, sizeOf(scene.copy)) : claim;
  const sourced = ['spec.dataSource', 'spec.dataSourceRef'].reduce(
    (object, path) => editAt(object, path, (reference) => hostDataSource(reference, scene)),
    claim,
  );
  return editAt(sourced, 'spec', (spec) => ({ ...spec, ...binding(scene) }));
}

const wasRetained = (copy: KubeObject | undefined): boolean => at(copy?.metadata.annotations, RETAINED_MARK) === 'true';

/** Read live, since the tenant may have set it just before deleting the claim. */
async function isRetained(scene: Scene): Promise<boolean> {
  const standIn = await scene.read(VOLUMES, { name: scene.companion(PURPOSE).name });
  return standIn ? valuesAt(standIn, RECLAIM_POLICY).includes('Retain') : wasRetained(scene.copy);
}

/**
 * What the tenant sees its claim bound to. It says nothing of the host's volume, and deleting it deletes no data. Its
 * reclaim policy is the tenant's to change, and says whether the host's claim goes with the tenant's.
 */
const standInVolume: Companion = {
  ...{ purpose: PURPOSE, on: 'virtual', resource: VOLUMES, hostOwned: [RECLAIM_POLICY] },
  translate(volume, scene): KubeObject | undefined {
    const { source, copy: live } = scene;
    const { namespace, name, uid } = source.metadata;
    if ((textAt(source, 'spec', 'volumeName') ?? volume.metadata.name) !== volume.metadata.name) return undefined;
    const claim = scene.counterpart(CLAIMS, source.metadata)?.copy;
    const capacity =
      (claim && isBound(claim) && !claim.metadata.deletionTimestamp
        ? (at(claim, 'status', 'capacity') ?? { storage: sizeOf(claim) })
        : undefined) ?? at(live, 'spec', 'capacity');
    const { accessModes, volumeMode } = objectAt(source, 'spec');
    const spec = {
      ...{
        capacity,
        accessModes,
        volumeMode,
        storageClassName: classOf(source),
        persistentVolumeReclaimPolicy: wasRetained(claim) ? 'Retain' : 'Delete',
      },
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

function wants(scene: Scene): (Want | undefined)[] {
  const { source, copy } = scene;
  if (textAt(copy, 'status', 'phase') === 'Lost')
    scene.warn('status.phase', "the host's claim has lost its volume, and its data may be gone");
  if (!copy || !isBound(copy) || source.metadata.deletionTimestamp) return [];
  const standIn = scene.companion(PURPOSE).live;
  const volumeName = textAt(source, 'spec', 'volumeName') ?? standIn?.metadata.name;
  // Bound to a volume that is not there yet, the tenant's controller would call the claim lost.
  const bound = volumeName && { 'pv.kubernetes.io/bind-completed': 'yes' };
  const annotations = { ...source.metadata.annotations, ...bound, [WAS_BOUND]: 'true' };
  const next = withValueAt(
    { ...source, metadata: { ...source.metadata, annotations } },
    ['spec', 'volumeName'],
    volumeName,
  );
  return volumeName ? [{ on: 'source', label: 'its binding', do: 'set', object: source, next }, statusBack(scene)] : [];
}

export const claims: MirroredKind = {
  resource: CLAIMS,
  withheld: [annotation(WAS_BOUND)],
  ...{ translate, wants, finalizer: true, isRetained, companions: [standInVolume] },
  compared: (copy) => ({
    ...without(copy, parsePaths('spec')),
    spec: { resources: { requests: { storage: sizeOf(copy) } } },
  }),
  isSpent: ({ source }) => textAt(source.metadata.annotations, WAS_BOUND) !== undefined,
  loss: () =>
    "the host's claim was deleted, and its data may be gone; no empty volume takes its place until this claim is deleted and made again",
  hostRights: [{ resource: STORAGE_CLASSES, verbs: ['get'] }],
};
