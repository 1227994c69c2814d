// A Job outside the release's namespace needs copies of the syncer's pull Secrets.
import { executeOrThrow } from '../../../converge/executor.js';
import { SECRETS } from '../../../converge/record/store.js';
import { listAt, textAt, withValueAt } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SnapshotContext } from '../context.js';
import { jobLabels } from './job.js';

const PULL_SECRETS = ['spec', 'template', 'spec', 'imagePullSecrets'];

/** A tenant's Pod cannot refer to a Secret whose name starts with `vcsync.`. */
const copyName = ({ metadata }: KubeObject, index: number): string => `vcsync.${metadata.name}-pull-${index}`;

function namesToCopy({ release }: SnapshotContext, job: KubeObject): string[] {
  if (job.metadata.namespace === release.namespace) return [];
  return listAt(job, ...PULL_SECRETS).flatMap((one) => textAt(one, 'name') ?? []);
}

/** Returns the Job with the names of the copies in place of its pull Secrets, if it needs copies. */
export function withCopiedPullSecrets(ctx: SnapshotContext, job: KubeObject): KubeObject {
  const copies = namesToCopy(ctx, job).map((_, index) => ({ name: copyName(job, index) }));
  return copies.length === 0 ? job : withValueAt(job, PULL_SECRETS, copies);
}

/** The Job owns the copies, so the host deletes them with it, also after a crash. */
export async function copyPullSecrets(ctx: SnapshotContext, job: KubeObject, uid: string | undefined): Promise<void> {
  const { host, namespace } = ctx.release;
  for (const [index, name] of namesToCopy(ctx, job).entries()) {
    const source = await host.get(SECRETS, { namespace, name });
    if (!source) continue;
    const metadata = {
      name: copyName(job, index),
      namespace: job.metadata.namespace,
      labels: jobLabels(ctx),
      ownerReferences: [{ apiVersion: job.apiVersion, kind: job.kind, name: job.metadata.name, uid }],
    };
    const object = { apiVersion: 'v1', kind: 'Secret', metadata, type: source.type, data: source.data };
    await executeOrThrow({ cluster: host, resource: SECRETS, operation: { do: 'create', object } });
  }
}
