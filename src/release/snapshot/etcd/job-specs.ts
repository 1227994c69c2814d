// The Jobs that reach a tenant's etcd or its volumes.
import { listAt, textAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { etcdClaimName, layoutOfStatefulSet } from '../../etcd/layout.js';
import { COMPONENT_LABEL } from '../../release.js';
import type { SnapshotContext } from '../context.js';
import { jobFor, vcsyncContainer } from '../jobs/job.js';
import { LOADED_FOLDER, prepareCommand } from './folders.js';
import { commandOf, containerOf, flagValues, podSpecOf, volumesOf } from './stateful-set.js';

/** The purposes of the Jobs that mount a member's volume. */
export const ETCD_VOLUME_JOB_PURPOSES = ['etcd-load', 'etcd-switch', 'etcd-cleanup'] as const;
export const SHELL_CONTAINER = 'shell';

const DATA_DIRECTORY = '/data';
const IDLE_COMMAND = ['tini', '--', 'sleep', 'infinity'];
const RESOURCES = { requests: { cpu: '10m', memory: '32Mi' }, limits: { cpu: '1', memory: '256Mi' } };
/** As JSON, an object can be larger than the protobuf that etcd once accepted. */
const MAX_REQUEST_BYTES = 10 * 2 ** 20;

/**
 * The headless Service and the NetworkPolicies select by this label. The StatefulSet does not adopt a Job's Pod, which
 * lacks the layout's label. The API server's Service sends it no request, because nothing sets its readiness gate.
 */
const CONTROL_PLANE_LABELS = { [COMPONENT_LABEL]: 'control-plane' };
const NEVER_READY = [{ conditionType: 'vcsync.io/serves-api' }];

function dataContainer(ctx: SnapshotContext, name: string, command: string[]): JsonObject {
  const volumeMounts = [{ name: 'data', mountPath: DATA_DIRECTORY }];
  return vcsyncContainer(ctx, { name, command, workingDir: DATA_DIRECTORY, volumeMounts, resources: RESOURCES });
}

/** Uses the control plane's user and scheduling rules, because a new volume is tied to the zone of its first Pod. */
function memberPodSpec({ controlPlane }: SnapshotContext, member: string, volumes: JsonObject[] = []): JsonObject {
  const { securityContext, nodeSelector, tolerations, affinity, topologySpreadConstraints } = podSpecOf(controlPlane);
  return {
    securityContext,
    nodeSelector,
    tolerations,
    affinity,
    topologySpreadConstraints,
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: etcdClaimName(member) } }, ...volumes],
  };
}

/** A Job that runs a command of folders.ts on a member's volume. */
export function folderJob(
  ctx: SnapshotContext,
  member: string,
  options: { purpose: (typeof ETCD_VOLUME_JOB_PURPOSES)[number]; command: string[]; nodeName?: string | undefined },
): KubeObject {
  const { purpose, command, nodeName } = options;
  const containers = [dataContainer(ctx, SHELL_CONTAINER, command)];
  return jobFor(ctx, { purpose, podSpec: { ...memberPodSpec(ctx, member), nodeName, containers } });
}

export interface NewCluster {
  readonly firstRevision: bigint;
  /** It gives the cluster an ID of its own, so that no member with other data can join it. */
  readonly token: string;
}

/** The StatefulSet's etcd, on the new folder. Of two values for a flag, etcd takes the last. */
function loadingEtcd({ controlPlane }: SnapshotContext, member: string, { token }: NewCluster): JsonObject {
  const etcd = containerOf(controlPlane, 'etcd');
  if (flagValues(etcd, '--data-dir').at(-1) !== `${DATA_DIRECTORY}/etcd` || flagValues(etcd, '--wal-dir').length > 0)
    throw new Error(
      "a restore cannot replace etcd's data outside /data/etcd; remove --data-dir and --wal-dir from controlPlane.etcd.extraArgs",
    );
  const values = new Map([
    ['POD_NAME', member],
    ['CLUSTER_STATE', 'new'],
  ]);
  const env = listAt(etcd, 'env').map((variable) => {
    const name = textAt(variable, 'name') ?? '';
    return values.has(name) ? { name, value: values.get(name) } : variable;
  });
  const command = [
    ...commandOf(etcd),
    `--data-dir=${DATA_DIRECTORY}/${LOADED_FOLDER}`,
    `--initial-cluster-token=${token}`,
    `--max-request-bytes=${MAX_REQUEST_BYTES}`,
  ];
  return { ...etcd, env, command, args: undefined };
}

/** A Job that runs one member of a new, empty etcd until it is stopped. Three members have their usual DNS names. */
export function loadJob(ctx: SnapshotContext, member: string, cluster: NewCluster): KubeObject {
  const { controlPlane } = ctx;
  const etcd = loadingEtcd(ctx, member, cluster);
  const podSpec = {
    ...memberPodSpec(ctx, member, volumesOf(controlPlane, etcd)),
    // As a sidecar, etcd is restarted if it gives up before cluster DNS has its name.
    initContainers: [dataContainer(ctx, 'prepare', prepareCommand(cluster.firstRevision)), etcd],
    containers: [dataContainer(ctx, SHELL_CONTAINER, IDLE_COMMAND)],
  };
  if (layoutOfStatefulSet(controlPlane) === '1-member') return jobFor(ctx, { purpose: 'etcd-load', podSpec });
  const subdomain = textAt(controlPlane, 'spec', 'serviceName');
  return jobFor(ctx, {
    purpose: 'etcd-load',
    podSpec: { ...podSpec, hostname: member, subdomain, readinessGates: NEVER_READY },
    podLabels: CONTROL_PLANE_LABELS,
  });
}

/** An idle Job that can reach an external etcd as the control plane does. It holds no certificate. */
export function relayJob(ctx: SnapshotContext): KubeObject {
  const containers = [vcsyncContainer(ctx, { name: SHELL_CONTAINER, command: IDLE_COMMAND, resources: RESOURCES })];
  const podSpec = { containers, readinessGates: NEVER_READY };
  return jobFor(ctx, { purpose: 'etcd-relay', podSpec, podLabels: CONTROL_PLANE_LABELS });
}
