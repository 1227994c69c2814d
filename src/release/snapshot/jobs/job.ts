// Builds the Jobs that snapshot commands run on the host.
import { randomBytes } from 'node:crypto';
import { at, listAt, objectAt, textAt, type JsonObject } from '../../../json/value.js';
import type { KubeObject, Resource, StringMap } from '../../../kube/object.js';
import { COMPONENT_LABEL, RELEASE_LABEL } from '../../release.js';
import type { SnapshotContext } from '../context.js';

export const JOBS: Resource = { group: 'batch', version: 'v1', kind: 'Job', plural: 'jobs', namespaced: true };

export const JOB_PURPOSE_LABEL = 'vcsync.io/snapshot-job';
/** Tells apart the Jobs of releases that have the same name, when they run outside the release's namespace. */
const RELEASE_NAMESPACE_LABEL = 'vcsync.io/release-namespace';

const FINISHED_JOB_TTL_SECONDS = 60;
const DEFAULT_RESOURCES = { requests: { cpu: '50m', memory: '128Mi' }, limits: { cpu: '2', memory: '1Gi' } };

export interface JobOptions {
  /** A DNS label of at most 25 characters. It becomes part of the name, and selects the Job in `deleteLeftoverJobs`. */
  readonly purpose: string;
  /** The default is the release's namespace. */
  readonly namespace?: string | undefined;
  /** Each field replaces the one that is taken from the syncer. An `undefined` value removes it. */
  readonly podSpec: JsonObject;
  readonly podLabels?: StringMap | undefined;
}

export const syncerPodSpec = ({ syncer }: SnapshotContext): JsonObject => objectAt(syncer, 'spec', 'template', 'spec');

export function jobLabels({ release }: SnapshotContext): StringMap {
  return {
    [RELEASE_LABEL]: release.name,
    [COMPONENT_LABEL]: 'snapshot',
    [RELEASE_NAMESPACE_LABEL]: release.namespace,
  };
}

/** A container of the syncer's image that passes the Pod Security level `restricted`. `fields` replace the defaults. */
export function vcsyncContainer(ctx: SnapshotContext, fields: JsonObject & { name: string }): JsonObject {
  const containers = listAt(syncerPodSpec(ctx), 'containers');
  const syncer = containers.find((one) => at(one, 'name') === 'syncer') ?? containers[0];
  return {
    image: textAt(syncer, 'image'),
    imagePullPolicy: textAt(syncer, 'imagePullPolicy'),
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    resources: DEFAULT_RESOURCES,
    ...fields,
  };
}

/**
 * A Job that runs one Pod once, without a token for the host. If the command crashes, the host stops the Job at the
 * command's deadline and then deletes it.
 */
export function jobFor(ctx: SnapshotContext, { purpose, namespace, podSpec, podLabels }: JobOptions): KubeObject {
  const { release, deadlineMs } = ctx;
  const { securityContext, imagePullSecrets, priorityClassName, nodeSelector, tolerations } = syncerPodSpec(ctx);
  const labels = { ...jobLabels(ctx), [JOB_PURPOSE_LABEL]: purpose };
  const name = `${release.name.slice(0, 22)}-${purpose}-${randomBytes(4).toString('hex')}`;
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, namespace: namespace ?? release.namespace, labels },
    spec: {
      backoffLimit: 0,
      activeDeadlineSeconds: Math.max(1, Math.ceil((deadlineMs - Date.now()) / 1000)),
      ttlSecondsAfterFinished: FINISHED_JOB_TTL_SECONDS,
      template: {
        metadata: { labels: { ...labels, ...podLabels } },
        spec: {
          restartPolicy: 'Never',
          automountServiceAccountToken: false,
          enableServiceLinks: false,
          terminationGracePeriodSeconds: 10,
          securityContext,
          imagePullSecrets,
          priorityClassName,
          nodeSelector,
          tolerations,
          ...podSpec,
        },
      },
    },
  };
}
