import { entries, isObject, own, type Json } from '../../../json/value.js';
import type { FieldRefusal } from '../../untranslatable.js';

/**
 * What happens to a field on its way to the host. A `guarded` field is copied, unless the isolation settings refuse or
 * drop it. A `derived` field is not sent, because the host's admission computes it again.
 */
export type FieldHandling = 'copied' | 'translated' | 'guarded' | 'derived' | 'refused';

export interface FieldTable {
  readonly [field: string]: FieldHandling | FieldTable;
}

function all(handling: FieldHandling, fields: string): FieldTable {
  return Object.fromEntries(fields.split(/\s+/).map((field) => [field, handling]));
}

const SHARED_SECURITY: FieldTable = {
  ...all('copied', 'runAsGroup runAsNonRoot runAsUser'),
  ...all('guarded', 'appArmorProfile seLinuxOptions seccompProfile'),
  windowsOptions: {
    runAsUserName: 'copied',
    hostProcess: 'guarded',
    ...all('refused', 'gmsaCredentialSpec gmsaCredentialSpecName'),
  },
};

const CONTAINER: FieldTable = {
  ...all(
    'copied',
    `args command image imagePullPolicy name resizePolicy restartPolicy restartPolicyRules stdin stdinOnce
    targetContainerName terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir`,
  ),
  ...all('guarded', 'lifecycle livenessProbe ports readinessProbe startupProbe'),
  env: {
    name: 'copied',
    value: 'copied',
    valueFrom: {
      ...all('translated', 'configMapKeyRef fieldRef secretKeyRef'),
      ...all('copied', 'fileKeyRef resourceFieldRef'),
    },
  },
  envFrom: { prefix: 'copied', ...all('translated', 'configMapRef secretRef') },
  resources: { ...all('copied', 'limits requests'), claims: 'refused' },
  securityContext: {
    ...SHARED_SECURITY,
    ...all('copied', 'allowPrivilegeEscalation readOnlyRootFilesystem'),
    ...all('guarded', 'privileged procMount'),
    capabilities: { add: 'guarded', drop: 'copied' },
  },
};

/** These volume types reach storage outside the cluster, with the node's own credentials. */
export const EXTERNAL_VOLUME_TYPES =
  `awsElasticBlockStore azureDisk azureFile cephfs cinder csi fc flexVolume flocker gcePersistentDisk gitRepo
  iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos vsphereVolume`.split(/\s+/);

const VOLUME: FieldTable = {
  ...all('copied', 'emptyDir image name'),
  ...all('translated', 'configMap downwardAPI ephemeral persistentVolumeClaim secret'),
  ...all('guarded', ['hostPath', ...EXTERNAL_VOLUME_TYPES].join(' ')),
  glusterfs: 'refused',
  projected: {
    defaultMode: 'copied',
    sources: {
      ...all('translated', 'configMap downwardAPI secret serviceAccountToken'),
      ...all('refused', 'clusterTrustBundle podCertificate'),
    },
  },
};

/** Lists every field of a Pod's spec. A test compares this table with the API server's schema. */
export const POD_SPEC: FieldTable = {
  ...all(
    'copied',
    `activeDeadlineSeconds hostUsers hostnameOverride os readinessGates restartPolicy schedulingGates
    setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds`,
  ),
  ...all(
    'translated',
    `automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases hostname imagePullSecrets
    nodeSelector priorityClassName runtimeClassName serviceAccount serviceAccountName topologySpreadConstraints`,
  ),
  ...all('guarded', 'hostIPC hostNetwork hostPID nodeName schedulerName tolerations'),
  ...all('derived', 'overhead preemptionPolicy priority'),
  affinity: { nodeAffinity: 'copied', ...all('translated', 'podAffinity podAntiAffinity') },
  containers: CONTAINER,
  ephemeralContainers: CONTAINER,
  initContainers: CONTAINER,
  volumes: VOLUME,
  ...all('refused', 'resourceClaims schedulingGroup'),
  resources: { ...all('copied', 'limits requests'), claims: 'refused' },
  securityContext: {
    ...SHARED_SECURITY,
    ...all('copied', 'fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups supplementalGroupsPolicy'),
    sysctls: 'guarded',
  },
};

/** A field from a newer Kubernetes could refer to any host object, so it is refused until the table lists it. */
export function unknownOrRefusedFields(
  value: Json | undefined,
  table: FieldTable = POD_SPEC,
  path = 'spec',
): FieldRefusal[] {
  if (Array.isArray(value)) return value.flatMap((item) => unknownOrRefusedFields(item, table, `${path}[*]`));
  return entries(value).flatMap(([key, child]) => {
    const [handling, field] = [own(table, key), `${path}.${key}`];
    if (isObject(handling)) return unknownOrRefusedFields(child, handling as FieldTable, field);
    if (handling === 'refused') return [{ field, reason: "it would use the host's own objects or credentials" }];
    return handling === undefined ? [{ field, reason: 'this release of vcsync does not know the field' }] : [];
  });
}
