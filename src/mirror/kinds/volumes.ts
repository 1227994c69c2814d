import { SECRETS } from '../../converge/record-store.js';
import { parsePath } from '../../json/path.js';
import { entries, isObject, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { editAt } from '../editing.js';
import { annotation, Untranslatable, type MirroredKind, type Refer, type Scene } from '../kind.js';
import { CLAIMS, VOLUMES } from '../resources.js';
import { staticClass } from './claims.js';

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
  return editAt(volume, 'spec', (spec) =>
    Object.fromEntries(
      entries(spec).map(([key, value]) => [key, key === 'claimRef' ? onHost(CLAIMS, value) : withSecrets(value)]),
    ),
  );
}

function translate(copy: KubeObject, scene: Scene): KubeObject {
  const refused = [...UNTRANSLATED, ...(scene.tenant.isolation.allow.privileged ? [] : ON_THE_NODE)];
  const type = entries(copy.spec).find(([key]) => refused.includes(key))?.[0];
  if (type) throw new Untranslatable(`spec.${type}`, "it would reach a node's disk or the host's own objects");
  return editAt(copy, 'spec', (spec) => ({
    ...spec,
    storageClassName: staticClass(scene, textAt(spec, 'storageClassName')),
  }));
}

/** Each cluster's own controller binds it, and keeps its status. */
export const volumes: MirroredKind = {
  resource: VOLUMES,
  withheld: [
    'pv.kubernetes.io/bound-by-controller',
    'pv.kubernetes.io/provisioned-by',
    'volume.beta.kubernetes.io/storage-class',
  ].map(annotation),
  hostOwned: [parsePath('spec.claimRef')],
  ...{ references, translate, finalizer: true },
};
