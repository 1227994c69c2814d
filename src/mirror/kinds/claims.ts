import { parsePaths } from '../../json/path.js';
import { at, objectAt, textAt, withValueAt, type JsonObject } from '../../json/value.js';
import { exceeds } from '../../kinds/quantity.js';
import { isBound, sizeOf } from '../../kinds/volumes.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import { editAt, findClass, isListed, requireClass, statusBack, wantStatus, without } from '../editing.js';
import { annotation, Untranslatable, type Companion, type MirroredKind, type Scene, type Want } from '../kind.js';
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

/** The class, the volume and the selector, such that the claim binds only to what is the tenant's or is allowed. */
function binding(scene: Scene): JsonObject {
  const { source, tenant } = scene;
  const named = textAt(source, 'spec', 'volumeName');
  const name = named === scene.companion(PURPOSE).name ? undefined : named;
  const className = classOf(source);
  if (name && scene.counterpart(VOLUMES, { name })?.source) {
    return {
      volumeName: scene.refer(VOLUMES, { name }).name,
      storageClassName: className && staticClass(scene, className),
      selector: undefined,
    };
  }
  if (name && !isListed(tenant.isolation.allow.volumeNames, name)) {
    throw new Untranslatable(
      'spec.volumeName',
      `"${name}" is neither a mirrored volume of the tenant nor in isolation.allow.volumeNames`,
    );
  }
  const storageClassName =
    className && requireClass(scene, STORAGE_CLASSES, 'storageClasses', 'spec.storageClassName', className);
  const selector = at(source, 'spec', 'selector');
  // With no class, a claim would take any free volume of the host.
  const isStatic = !name && (selector !== undefined || className === '');
  return {
    volumeName: name,
    storageClassName,
    selector: isStatic ? hostSelector(tenant.name, selector, { selector: {} }) : undefined,
  };
}

/** The class of a volume that is made by hand need not exist. It only pairs the volume with its claims. */
export function staticClass(scene: Scene, name: string): string {
  return findClass(scene, STORAGE_CLASSES, 'storageClasses', name) ?? scene.refer(STORAGE_CLASSES, { name }).name;
}

function translate(copy: KubeObject, scene: Scene): KubeObject {
  const annotations = Object.fromEntries(
    Object.entries(copy.metadata.annotations ?? {}).filter(([key]) => !NOTES.test(key)),
  );
  const claim = { ...copy, metadata: { ...copy.metadata, annotations } };
  if (at(copy, 'spec', 'volumeAttributesClassName'))
    throw new Untranslatable('spec.volumeAttributesClassName', 'these classes are not mirrored');
  // Of a claim that exists only the size can change, and only upwards: one that is linked again may be larger.
  if (scene.copy)
    return exceeds(sizeOf(scene.copy), sizeOf(claim)) ? withValueAt(claim, SIZE_AT, sizeOf(scene.copy)) : claim;
  const sourced = ['spec.dataSource', 'spec.dataSourceRef'].reduce(
    (object, path) => editAt(object, path, (reference) => hostDataSource(reference, scene)),
    claim,
  );
  return editAt(sourced, 'spec', (spec) => ({ ...spec, ...binding(scene) }));
}

/** What the tenant sees its claim bound to. It says nothing of the host's volume, and deleting it deletes no data. */
const standInVolume: Companion = {
  ...{ purpose: PURPOSE, on: 'virtual', resource: VOLUMES },
  translate(volume, scene): KubeObject | undefined {
    const { source, copy: live } = scene;
    const { namespace, name, uid } = source.metadata;
    if ((textAt(source, 'spec', 'volumeName') ?? volume.metadata.name) !== volume.metadata.name) return undefined;
    const claim = scene.counterpart(CLAIMS, source.metadata)?.copy;
    const capacity =
      (claim && isBound(claim) ? (at(claim, 'status', 'capacity') ?? { storage: sizeOf(claim) }) : undefined) ??
      at(live, 'spec', 'capacity');
    const { accessModes, volumeMode } = objectAt(source, 'spec');
    const spec = {
      ...{
        capacity,
        accessModes,
        volumeMode,
        storageClassName: classOf(source),
        persistentVolumeReclaimPolicy: 'Retain',
      },
      claimRef: { apiVersion: 'v1', kind: CLAIMS.kind, namespace, name, uid },
      csi: { driver: 'vcsync.io', volumeHandle: volume.metadata.name },
    };
    return capacity === undefined ? undefined : { ...volume, spec };
  },
  wants: ({ copy }) => [
    copy && textAt(copy, 'status', 'phase') !== 'Bound'
      ? wantStatus('copy', copy, { ...objectAt(copy, 'status'), phase: 'Bound' })
      : undefined,
  ],
};

function wants(scene: Scene): (Want | undefined)[] {
  const { source, copy } = scene;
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
  ...{ translate, wants, finalizer: true, companions: [standInVolume] },
  compared: (copy) => ({
    ...without(copy, parsePaths('spec')),
    spec: { resources: { requests: { storage: sizeOf(copy) } } },
  }),
  isSpent: (source) => textAt(source.metadata.annotations, WAS_BOUND) !== undefined,
  loss: () =>
    "the host's claim was deleted, and its data may be gone; no empty volume takes its place until this claim is deleted and made again",
  hostRights: [{ resource: STORAGE_CLASSES, verbs: ['get'] }],
};
