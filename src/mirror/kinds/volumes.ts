import { SECRETS } from '../../converge/record-store.js';
import { parsePath } from '../../json/path.js';
import { at, entries, isObject, textAt, withValueAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { editAt } from '../editing.js';
import { annotation, Untranslatable, type MirroredKind, type Refer, type Scene, type Want } from '../kind.js';
import { CLAIMS, VOLUMES } from '../resources.js';
import { refuseAttributesClass, staticClass } from './claims.js';
import { withDriverSecrets } from './driver-secrets.js';

/** These are a node's own disk. */
const ON_THE_NODE = ['hostPath', 'local', 'flexVolume'];
/** These name host objects in ways of their own. */
const UNTRANSLATED = ['azureFile', 'glusterfs'];

function references(volume: KubeObject, refer: Refer): KubeObject {
  const claimNamespace = textAt(volume, 'spec', 'claimRef', 'namespace') ?? 'default';
  const onHost = (resource: typeof SECRETS, reference: Json): JsonObject => ({
    ...refer(resource, {
      namespace: textAt(reference, 'namespace') ?? claimNamespace,
      name: textAt(reference, 'name') ?? '',
    }),
  });
  const withSecrets = (source: Json): Json =>
    isObject(source)
      ? Object.fromEntries(
          entries(source).map(([key, value]) => [key, /secretRef$/i.test(key) ? onHost(SECRETS, value) : value]),
        )
      : source;
  return editAt(withDriverSecrets(volume, 'spec.csi.volumeAttributes', refer), 'spec', (spec) =>
    Object.fromEntries(
      entries(spec).map(([key, value]) => [key, key === 'claimRef' ? onHost(CLAIMS, value) : withSecrets(value)]),
    ),
  );
}

function translate(copy: KubeObject, scene: Scene): KubeObject {
  const refused = [...UNTRANSLATED, ...(scene.tenant.isolation.allow.privileged ? [] : ON_THE_NODE)];
  const type = entries(copy.spec).find(([key]) => refused.includes(key))?.[0];
  if (type) throw new Untranslatable(`spec.${type}`, "it would reach a node's disk or the host's own objects");
  refuseAttributesClass(copy);
  return editAt(copy, 'spec', (spec) => ({
    ...spec,
    storageClassName: staticClass(scene, textAt(spec, 'storageClassName')),
  }));
}

/** A retained volume stays released until its `claimRef` is cleared, which the tenant can do only on its own side. */
function reuse(scene: Scene): Want | undefined {
  const { source, copy } = scene;
  if (!copy || textAt(source, 'spec', 'persistentVolumeReclaimPolicy') !== 'Retain') return undefined;
  const [namespace, name = '', uid] = ['namespace', 'name', 'uid'].map((key) =>
    textAt(source, 'spec', 'claimRef', key),
  );
  const claim = uid ? scene.counterpart(CLAIMS, { namespace, name })?.source?.metadata : undefined;
  if (uid && (claim?.uid !== uid || claim.deletionTimestamp)) return undefined;
  const claimRef = at(references(source, scene.refer), 'spec', 'claimRef');
  const phase = textAt(copy, 'status', 'phase');
  const isReservedForAnother =
    phase === 'Available' &&
    !at(copy, 'spec', 'claimRef', 'uid') &&
    at(copy, 'spec', 'claimRef', 'name') !== at(claimRef, 'name');
  if (phase !== 'Released' && !isReservedForAnother) return undefined;
  const next = withValueAt(copy, ['spec', 'claimRef'], claimRef);
  return { on: 'copy', label: 'its claim', do: 'set', object: copy, next };
}

/** Each cluster's own controller binds it, and keeps its status. */
export const volumes: MirroredKind = {
  resource: VOLUMES,
  withheld: [
    'pv.kubernetes.io/bound-by-controller',
    'pv.kubernetes.io/provisioned-by',
    'volume.beta.kubernetes.io/storage-class',
    'volume.kubernetes.io/provisioner-deletion-secret-name',
    'volume.kubernetes.io/provisioner-deletion-secret-namespace',
  ].map(annotation),
  hostOwned: [parsePath('spec.claimRef')],
  ...{ references, translate, finalizer: true },
  wants: (scene) => [reuse(scene)],
};
