import * as z from 'zod';
import { textAt } from '../json/value.js';
import { explainError } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { readConfigSecret, type TenantOutline } from './inspect/config-secret.js';
import { endpointOf } from './inspect/endpoint.js';
import {
  countProblems,
  problemCountsSchema,
  readRecords,
  recordedBrakeOf,
  recordedSnapshotOf,
  type TenantRecord,
} from './inspect/records.js';
import {
  componentStatusOf,
  componentStatusSchema,
  imageTagOf,
  readWorkload,
  type Component,
  type ComponentStatus,
} from './inspect/workloads.js';
import type { Release } from './release.js';
import { sleepCauseOf } from './sleep/state.js';

export const releaseSummarySchema = z.object({
  namespace: z.string(),
  name: z.string(),
  tenant: z.string().optional().describe("The tenant's name in the release's config."),
  ready: z.boolean().describe('Whether the syncer and the control plane, if the release has one, are ready.'),
  sleeping: z.boolean(),
  sleepCause: z.enum(['values', 'command']).optional().describe("The chart's value `sleep`, or `vcsync sleep`."),
  syncer: componentStatusSchema.optional().describe('Absent if it could not be read.'),
  controlPlane: componentStatusSchema.optional().describe('Absent if the release has none, or it could not be read.'),
  kubernetesVersion: z.string().optional().describe("The tag of the API server's image."),
  vcsyncVersion: z.string().optional().describe("The tag of the syncer's image."),
  chartVersion: z.string().optional().describe('The version of vcsync whose chart was installed.'),
  endpoint: z
    .string()
    .optional()
    .describe("The API server's URL. It is from the values, or else of its load balancer, node port or Service."),
  problems: problemCountsSchema.optional().describe('What the syncer has recorded. Absent if it could not be read.'),
  brake: z.string().optional().describe('Why the deletion brake is set, if the record says that it is.'),
  lastSnapshot: z
    .object({
      id: z.string(),
      createdAt: z.string(),
      unreadVolumeCount: z.int().describe('How many PVCs hold data that it lacks, wholly or in part.'),
    })
    .optional()
    .describe('The newest complete snapshot, if the record names one.'),
  errors: z.array(z.string()).describe('Why a part of the release could not be read.'),
});

export type ReleaseSummary = z.output<typeof releaseSummarySchema>;

interface ComponentState {
  readonly workload?: KubeObject;
  readonly status: ComponentStatus;
}

/** An argument is undefined if it could not be read. If it is unknown whether there is a control plane, `ready` is false. */
function readinessOf(
  name: string,
  syncer: ComponentState | undefined,
  plane: ComponentState | undefined,
  tenant: TenantOutline | undefined,
): { ready: boolean; hasControlPlane: boolean } {
  const hasControlPlane = plane?.workload !== undefined || tenant?.apiService === `${name}-api`;
  const hasOnlySyncer = !hasControlPlane && (plane ?? tenant) !== undefined;
  return { ready: syncer?.status.ready === true && (hasOnlySyncer || plane?.status.ready === true), hasControlPlane };
}

function recordedIn(records: TenantRecord[] | undefined): Pick<ReleaseSummary, 'problems' | 'brake' | 'lastSnapshot'> {
  if (!records) return {};
  return {
    problems: countProblems(records),
    brake: recordedBrakeOf(records),
    lastSnapshot: recordedSnapshotOf(records),
  };
}

/**
 * Describes a release from a few small reads on the host, without contacting the tenant's cluster. A read that fails
 * leaves out its part, and adds a line to `errors`. It throws only if the host's client is closed.
 */
export async function summarizeRelease(release: Release, { withEndpoint = true } = {}): Promise<ReleaseSummary> {
  const { namespace, name } = release;
  const errors = new Set<string>();
  const onError = (error: unknown): undefined => {
    release.host.closed.throwIfAborted();
    errors.add(explainError(error));
  };
  const read = async (component: Component): Promise<ComponentState> => {
    const workload = await readWorkload(release, component);
    return { workload, status: await componentStatusOf(release, component, workload, onError) };
  };
  const readConfig = async (): Promise<{ tenant: TenantOutline; records?: TenantRecord[] }> => {
    const config = await readConfigSecret(release);
    if (!config) throw new Error(`the Secret ${name}-config does not exist; upgrade the release to write it again`);
    return { tenant: config.tenant, records: await readRecords(release, config.tenant).catch(onError) };
  };
  const [syncer, plane, config] = await Promise.all([
    read('syncer').catch(onError),
    read('control-plane').catch(onError),
    readConfig().catch(onError),
  ]);

  const { ready, hasControlPlane } = readinessOf(name, syncer, plane, config?.tenant);
  const endpoint = withEndpoint && hasControlPlane ? await endpointOf(release).catch(onError) : undefined;
  const sleepCause = sleepCauseOf([syncer?.workload, plane?.workload].filter((one) => one !== undefined));
  return {
    namespace,
    name,
    tenant: config?.tenant.name,
    ready,
    sleeping: sleepCause !== undefined,
    sleepCause,
    syncer: syncer?.status,
    controlPlane: hasControlPlane ? plane?.status : undefined,
    kubernetesVersion: imageTagOf(plane?.workload, 'kube-apiserver'),
    vcsyncVersion: imageTagOf(syncer?.workload, 'syncer'),
    chartVersion: textAt(syncer?.workload?.metadata.labels, 'app.kubernetes.io/version'),
    endpoint,
    ...recordedIn(config?.records),
    errors: [...errors],
  };
}
