// Under `hostNamespaces`, the chart's cleanup Job and snapshot CronJob each bind a ClusterRole of their own in each host
// namespace, since those namespaces do not exist when the chart is installed. The chart has the same names.
import { executeOrThrow } from '../converge/executor.js';
import { pause } from '../kube/abort.js';
import { isAllowed } from '../kube/client/access-review.js';
import type { Cluster } from '../kube/client/cluster.js';
import { hasCode, lacksPermission } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { listHostNamespaces } from '../mirror/host-namespaces/list.js';
import { SETUP_PURPOSE } from '../mirror/host-namespaces/names.js';
import { ROLE_BINDINGS } from '../mirror/host-namespaces/setup-objects.js';
import type { TenantOnHost } from '../mirror/mapping/mappers.js';
import { PURPOSE_LABEL } from '../mirror/mapping/names.js';
import { deleteIfPresent } from '../mirror/teardown.js';
import type { Release } from './release.js';

const RBAC_GROUP = ROLE_BINDINGS.group;
const POLL_MS = 100;
const AUTHORIZER_TIMEOUT_MS = 30_000;

type JobComponent = 'cleanup' | 'snapshot';

const bindingName = (component: JobComponent): string => `vcsync-${component}`;

async function liveNamespaces(host: Cluster, tenant: TenantOnHost): Promise<string[]> {
  const namespaces = await listHostNamespaces(host, tenant);
  return namespaces.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name));
}

function bindingIn(namespace: string, tenant: TenantOnHost, release: Release, component: JobComponent): KubeObject {
  return {
    apiVersion: `${RBAC_GROUP}/v1`,
    kind: ROLE_BINDINGS.kind,
    // Without the label, the RoleBinding would keep its namespace from being deleted.
    metadata: { namespace, name: bindingName(component), labels: { [PURPOSE_LABEL]: SETUP_PURPOSE } },
    roleRef: {
      apiGroup: RBAC_GROUP,
      kind: 'ClusterRole',
      name: `vcsync:${tenant.hostNamespace}:${tenant.name}:${component}`,
    },
    subjects: [{ kind: 'ServiceAccount', namespace: release.namespace, name: `${release.name}-${component}` }],
  };
}

/** Resolves when the Job's permissions are in force in each of the tenant's host namespaces. */
export async function bindJobRole(
  host: Cluster,
  tenant: TenantOnHost,
  release: Release,
  component: JobComponent,
  signal: AbortSignal,
): Promise<void> {
  for (const namespace of await liveNamespaces(host, tenant)) {
    const operation = { do: 'create', object: bindingIn(namespace, tenant, release, component) } as const;
    await executeOrThrow({ cluster: host, resource: ROLE_BINDINGS, operation }).catch((error: unknown) => {
      if (!hasCode(error, 409)) throw error;
    });
    const name = bindingName(component);
    const permission = { verb: 'delete', group: RBAC_GROUP, resource: ROLE_BINDINGS.plural, namespace, name };
    for (const end = performance.now() + AUTHORIZER_TIMEOUT_MS; !(await isAllowed(host, permission));) {
      if (performance.now() > end)
        throw new Error(
          `the RoleBinding ${namespace}/${name} has no effect; delete it${component === 'cleanup' ? ', and run vcsync teardown' : ''}`,
        );
      await pause(POLL_MS, signal);
    }
  }
}

/** Deletes the Job's RoleBinding from each host namespace that is kept. */
export async function unbindJobRole(host: Cluster, tenant: TenantOnHost, component: JobComponent): Promise<void> {
  for (const namespace of await liveNamespaces(host, tenant)) {
    const binding = await host
      .get(ROLE_BINDINGS, { namespace, name: bindingName(component) })
      .catch((error: unknown) => {
        // Without the RoleBinding, the Job may not read it.
        if (!lacksPermission(error)) throw error;
      });
    if (binding) await deleteIfPresent(host, ROLE_BINDINGS, binding);
  }
}
