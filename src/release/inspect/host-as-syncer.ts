import { loadClientConfig, type ConfigLoadingOptions } from '../../kube/auth/load-client-config.js';
import { isAllowed } from '../../kube/client/access-review.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { connectWith } from '../../kube/client/connect.js';
import type { Release } from '../release.js';
import { ReleaseAccessError } from './access-error.js';

/**
 * Returns a client for the host that impersonates the syncer's ServiceAccount. Access reviews and dry runs then get the
 * syncer's answers. And a config cannot use the caller's RBAC permissions, such as to import another team's Secret.
 */
export async function connectAsSyncer(release: Release, loadingOptions: ConfigLoadingOptions): Promise<Cluster> {
  const { host, namespace } = release;
  const name = `${release.name}-syncer`;
  if (!(await isAllowed(host, { verb: 'impersonate', group: '', resource: 'serviceaccounts', namespace, name }))) {
    throw new ReleaseAccessError(
      `${host.label} does not let you impersonate serviceaccounts named ${name} in namespace ${namespace}, which is needed to see what the syncer sees; grant that RBAC permission with a Role and a RoleBinding`,
    );
  }
  const own = await loadClientConfig(loadingOptions);
  const impersonation = { 'Impersonate-User': `system:serviceaccount:${namespace}:${name}` };
  const clientConfig = { ...own, authInfo: { ...own.authInfo, impersonation } };
  return connectWith(clientConfig, { ...loadingOptions, signal: host.closed });
}
