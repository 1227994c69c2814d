import { execute } from '../../../converge/executor.js';
import { objectAt } from '../../../json/value.js';
import type { KubeObject, Resource } from '../../../kube/object.js';
import { PODS } from '../../../mirror/resources.js';
import type { SnapshotContext } from '../context.js';
import { JOBS } from './job.js';

/**
 * Dry-runs the Job and its Pod, and returns the reason if the host would refuse either. Pod Security and quotas judge
 * only the Pod. Throws if an RBAC permission is missing.
 */
export async function refusalOfJob({ release }: SnapshotContext, job: KubeObject): Promise<string | undefined> {
  const { name, namespace } = job.metadata;
  const template = objectAt(job, 'spec', 'template');
  const metadata = { ...objectAt(template, 'metadata'), name, namespace };
  const pod: KubeObject = { apiVersion: 'v1', kind: 'Pod', metadata, spec: template.spec };
  const dryRun = async (resource: Resource, object: KubeObject): Promise<string | undefined> => {
    const operation = { do: 'create', object } as const;
    const result = await execute({ cluster: release.host, resource, operation, mode: 'dryRun' });
    return result.is === 'refused' ? result.refusal.message : undefined;
  };
  return (await dryRun(JOBS, job)) ?? dryRun(PODS, pod);
}
