import { SECRETS } from '../../../converge/record/store.js';
import { textAt } from '../../../json/value.js';
import { POD_REFERENCES } from '../../../kinds/pod-references.js';
import type { KubeObject } from '../../../kube/object.js';
import { editAt, namesAt } from '../editing.js';
import type { Refer } from '../../sync-context.js';
import { PERSISTENT_VOLUME_CLAIMS, CONFIG_MAPS, NODES } from '../../resources.js';
import { withDriverSecrets } from '../storage/driver-secrets.js';

/** The kinds whose names are mapped here. Other steps of the translation handle a Pod's other references. */
const RENAMED = [SECRETS, CONFIG_MAPS, PERSISTENT_VOLUME_CLAIMS];

const names = namesAt(
  Object.fromEntries(
    POD_REFERENCES.flatMap(({ path, to }) =>
      RENAMED.filter(({ kind }) => kind === to).map((resource) => [`spec.${path}`, resource] as const),
    ),
  ),
);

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
