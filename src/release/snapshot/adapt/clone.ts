// Removes from a clone whatever carries the original's identity, keys or traffic.
import { at, objectAt, withValueAt } from '../../../json/value.js';
import { groupOf, keyOf, type KubeObject } from '../../../kube/object.js';
import { asksForTraffic, HOLD_TRAFFIC_ANNOTATION } from '../../../mirror/kinds/traffic/hold.js';
import { restoredIdentity } from './identity.js';
import type { RestoreInput } from './input.js';
import { groupKindOf } from './kinds.js';

/** These hold the original's CAs. The API server would add the clone's CAs, and remove none that is still valid. */
const CONFIG_MAPS_WITH_CAS = ['kube-system/extension-apiserver-authentication', 'kube-public/cluster-info'];
/** A VolumeSnapshotContent names the original's snapshot on the storage system, and could delete it. */
const SNAPSHOT_GROUPS = ['snapshot.storage.k8s.io', 'groupsnapshot.storage.k8s.io'];

function belongsToOriginal(object: KubeObject): boolean {
  const { metadata } = object;
  switch (groupKindOf(object)) {
    case 'Node':
    case 'CSINode.storage.k8s.io':
    case 'VolumeAttachment.storage.k8s.io':
    case 'CertificateSigningRequest.certificates.k8s.io':
    case 'PodCertificateRequest.certificates.k8s.io':
      return true;
    case 'ClusterTrustBundle.certificates.k8s.io':
      return at(object, 'spec', 'signerName') === 'kubernetes.io/kube-apiserver-serving';
    case 'Lease.coordination.k8s.io':
      return metadata.namespace === 'kube-node-lease';
    case 'ConfigMap':
      return metadata.name === 'kube-root-ca.crt' || CONFIG_MAPS_WITH_CAS.includes(keyOf(metadata));
    case 'Secret':
      return object.type === 'bootstrap.kubernetes.io/token';
    default:
      return SNAPSHOT_GROUPS.includes(groupOf(object.apiVersion));
  }
}

/** Holds the object's traffic, and drops its status, which has the addresses of the original's load balancer. */
function withoutTraffic(object: KubeObject, { takesTraffic }: RestoreInput): KubeObject {
  const { status, ...rest } = object;
  return takesTraffic ? rest : withValueAt(rest, ['metadata', 'annotations', HOLD_TRAFFIC_ANNOTATION], 'true');
}

export function adaptForClone(object: KubeObject, restore: RestoreInput): KubeObject | undefined {
  if (belongsToOriginal(object)) return undefined;
  if (asksForTraffic(object)) return withoutTraffic(object, restore);
  const kind = groupKindOf(object);
  if (kind === 'Namespace' && object.metadata.name === 'kube-system')
    return withValueAt(object, ['metadata', 'uid'], restoredIdentity(restore));
  if (kind === 'Secret' && object.type === 'kubernetes.io/service-account-token') {
    // The clone's controller manager fills these in again.
    const { token, 'ca.crt': ca, ...data } = objectAt(object, 'data');
    return { ...object, data };
  }
  return object;
}
