// The Job that mounts a tenant's volumes.
import type { TenantConfig } from '../../../config/schema.js';
import { at, listAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { hasEnded } from '../../../mirror/kinds/pods/state.js';
import { PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import { syncerPodSpec } from '../jobs/job.js';
import { resticJob } from '../repository/restic-job.js';
import { mountPathIn } from './files.js';

export type VolumeAccess = 'read' | 'restore';

const VOLUME_JOB_PURPOSES = { read: 'read-volume', restore: 'restore-volume' } as const;

/** restic runs under chroot in this folder, which has the volumes. */
export const ROOT_FOLDER = '/chroot';

/** The Pod Security level `baseline` allows each of these. It does not allow DAC_READ_SEARCH. */
const CAPABILITIES: Readonly<Record<VolumeAccess, string[]>> = {
  read: ['DAC_OVERRIDE', 'SYS_CHROOT'],
  restore: ['CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'MKNOD', 'SETFCAP', 'SYS_CHROOT'],
};

export interface VolumeJobOptions {
  readonly access: VolumeAccess;
  /** The PVCs, which are in one namespace, each with the folder to mount it in, as restic sees it. */
  readonly mounts: readonly { readonly claim: KubeObject; readonly parentFolder: string }[];
  readonly config: TenantConfig;
  /** A Pod that uses the volume now. */
  readonly mountingPod?: KubeObject | undefined;
}

export const accessModesOf = (claim: KubeObject): Json[] => listAt(claim, 'spec', 'accessModes');
export const isBlockVolume = (claim: KubeObject): boolean => at(claim, 'spec', 'volumeMode') === 'Block';

function claimNamesOf(pod: KubeObject): (string | undefined)[] {
  return listAt(pod, 'spec', 'volumes').map((volume) =>
    at(volume, 'ephemeral')
      ? `${pod.metadata.name}-${textAt(volume, 'name') ?? ''}`
      : textAt(volume, 'persistentVolumeClaim', 'claimName'),
  );
}

/** Finds a Pod that has the volume on its node. It prefers one that runs, since another may be waiting to attach it. */
export async function findMountingPod(
  { release }: SnapshotContext,
  { metadata }: KubeObject,
): Promise<KubeObject | undefined> {
  const isMounting = (pod: KubeObject): boolean =>
    !hasEnded(pod) && textAt(pod, 'spec', 'nodeName') !== undefined && claimNamesOf(pod).includes(metadata.name);
  // Keep only the names of the other Pods, so that a large tenant is never in memory.
  const transform = (pod: KubeObject): KubeObject =>
    isMounting(pod) ? pod : { apiVersion: pod.apiVersion, kind: pod.kind, metadata: { name: pod.metadata.name } };
  const pods = (await release.host.list(PODS, { namespace: metadata.namespace, transform })).filter(isMounting);
  return pods.find((pod) => at(pod, 'status', 'phase') === 'Running') ?? pods[0];
}

/**
 * A volume in use is mounted on its Pod's node, even a tainted or cordoned one. Otherwise the Pod goes where the
 * tenant's Pods go, because a new volume is provisioned for the node of its first Pod.
 */
function placementOf(ctx: SnapshotContext, { mountingPod, config }: VolumeJobOptions): JsonObject {
  if (mountingPod)
    return {
      nodeName: textAt(mountingPod, 'spec', 'nodeName'),
      nodeSelector: undefined,
      tolerations: [{ operator: 'Exists' }],
    };
  const { nodeSelector, tolerations } = config.isolation.force;
  return { nodeSelector, tolerations: [...listAt(syncerPodSpec(ctx), 'tolerations'), ...tolerations] };
}

export function volumeJob(ctx: SnapshotContext, options: VolumeJobOptions): KubeObject {
  const { access, mounts, mountingPod, config } = options;
  return resticJob(ctx, {
    purpose: VOLUME_JOB_PURPOSES[access],
    namespace: mounts[0]?.claim.metadata.namespace,
    podSpec: {
      ...placementOf(ctx, options),
      runtimeClassName: config.isolation.force.runtimeClassName,
      // With an fsGroup, the kubelet would change the group of every file. With another SELinux level than that of
      // the mounting Pod, it would relabel them.
      securityContext: {
        runAsUser: 0,
        runAsGroup: 0,
        seccompProfile: { type: 'RuntimeDefault' },
        seLinuxOptions: at(mountingPod, 'spec', 'securityContext', 'seLinuxOptions'),
      },
      volumes: [
        { name: 'root', emptyDir: {} },
        ...mounts.map(({ claim }, index) => ({
          name: `volume-${index}`,
          persistentVolumeClaim: { claimName: claim.metadata.name },
        })),
      ],
    },
    container: {
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ['ALL'], add: CAPABILITIES[access] },
      },
      volumeMounts: [
        { name: 'root', mountPath: ROOT_FOLDER },
        ...mounts.map(({ parentFolder }, index) => ({
          name: `volume-${index}`,
          mountPath: ROOT_FOLDER + mountPathIn(parentFolder),
          readOnly: access === 'read',
        })),
      ],
    },
  });
}
