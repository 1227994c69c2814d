import { SECRETS } from '../../../converge/record/store.js';
import { textAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt, namesAt } from '../editing.js';
import type { Refer } from '../../sync-context.js';
import { PERSISTENT_VOLUME_CLAIMS, CONFIG_MAPS, NODES } from '../../resources.js';
import { withDriverSecrets } from '../storage/driver-secrets.js';
import { CONTAINER_LISTS } from './security.js';

const WITH_SECRET_REF = ['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'];

const names = namesAt({
  'spec.imagePullSecrets[*].name': SECRETS,
  'spec.volumes[*].configMap.name': CONFIG_MAPS,
  'spec.volumes[*].secret.secretName': SECRETS,
  'spec.volumes[*].projected.sources[*].configMap.name': CONFIG_MAPS,
  'spec.volumes[*].projected.sources[*].secret.name': SECRETS,
  'spec.volumes[*].persistentVolumeClaim.claimName': PERSISTENT_VOLUME_CLAIMS,
  'spec.volumes[*].csi.nodePublishSecretRef.name': SECRETS,
  'spec.volumes[*].azureFile.secretName': SECRETS,
  ...Object.fromEntries(WITH_SECRET_REF.map((type) => [`spec.volumes[*].${type}.secretRef.name`, SECRETS])),
  ...Object.fromEntries(
    CONTAINER_LISTS.flatMap((list) => [
      [`spec.${list}[*].env[*].valueFrom.configMapKeyRef.name`, CONFIG_MAPS],
      [`spec.${list}[*].env[*].valueFrom.secretKeyRef.name`, SECRETS],
      [`spec.${list}[*].envFrom[*].configMapRef.name`, CONFIG_MAPS],
      [`spec.${list}[*].envFrom[*].secretRef.name`, SECRETS],
    ]),
  ),
});

export function references(pod: KubeObject, refer: Refer): KubeObject {
  // A node has the same name on both sides. The reference keeps its placeholder Node for as long as the Pod exists.
  const node = textAt(pod, 'spec', 'nodeName');
  if (node) refer(NODES, { name: node });
  // The tenant's own controller creates the PVC of an ephemeral volume, and gives it this name.
  const withEphemeralClaims = editAt(pod, 'spec.volumes[*]', ({ ephemeral, ...volume }) =>
    ephemeral
      ? { ...volume, persistentVolumeClaim: { claimName: `${pod.metadata.name}-${textAt(volume, 'name') ?? ''}` } }
      : volume,
  );
  return names(withDriverSecrets(withEphemeralClaims, 'spec.volumes[*].csi.volumeAttributes', refer), refer);
}
