// Every field of a Pod spec that holds the name of another object. The mirror and bundles select rows from this table.

export interface PodReference {
  /** The path of the name, relative to the Pod spec. */
  readonly path: string;
  /** The kind of the referenced object, as `Kind` or `Kind.group`. */
  readonly to: string;
  /** Whether containers read the object's data, as files or as environment variables. */
  readonly isReadByContainers: boolean;
}

export const CONTAINER_LISTS = ['initContainers', 'containers', 'ephemeralContainers'];
const VOLUME_TYPES_WITH_SECRET_REF = ['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'];

const nameAt = (path: string, to: string): PodReference => ({ path, to, isReadByContainers: false });
const dataAt = (path: string, to: string): PodReference => ({ path, to, isReadByContainers: true });

export const POD_REFERENCES: readonly PodReference[] = [
  nameAt('serviceAccountName', 'ServiceAccount'),
  nameAt('priorityClassName', 'PriorityClass.scheduling.k8s.io'),
  nameAt('runtimeClassName', 'RuntimeClass.node.k8s.io'),
  nameAt('subdomain', 'Service'),
  nameAt('imagePullSecrets[*].name', 'Secret'),
  dataAt('volumes[*].configMap.name', 'ConfigMap'),
  dataAt('volumes[*].secret.secretName', 'Secret'),
  dataAt('volumes[*].projected.sources[*].configMap.name', 'ConfigMap'),
  dataAt('volumes[*].projected.sources[*].secret.name', 'Secret'),
  nameAt('volumes[*].persistentVolumeClaim.claimName', 'PersistentVolumeClaim'),
  nameAt('volumes[*].csi.nodePublishSecretRef.name', 'Secret'),
  nameAt('volumes[*].azureFile.secretName', 'Secret'),
  ...VOLUME_TYPES_WITH_SECRET_REF.map((type) => nameAt(`volumes[*].${type}.secretRef.name`, 'Secret')),
  ...CONTAINER_LISTS.flatMap((list) => [
    dataAt(`${list}[*].env[*].valueFrom.configMapKeyRef.name`, 'ConfigMap'),
    dataAt(`${list}[*].env[*].valueFrom.secretKeyRef.name`, 'Secret'),
    dataAt(`${list}[*].envFrom[*].configMapRef.name`, 'ConfigMap'),
    dataAt(`${list}[*].envFrom[*].secretRef.name`, 'Secret'),
  ]),
];
