import type { HelmCapabilities } from '../../converge/record-runs.js';
import { textAt } from '../../json/value.js';
import { fetchServedKinds } from '../../kube/api-groups.js';
import type { Cluster } from '../../kube/cluster.js';
import { explain } from '../../kube/errors.js';
import { SourceError } from './errors.js';

/** They must fit on Helm's command line, and in the bundle's record beside its inventory. */
const MAX_CAPABILITIES_KIB = 512;

/** What `helm install` would put into `.Capabilities` for this cluster. Never returns a partial answer. */
export async function discoverCapabilities(cluster: Cluster): Promise<HelmCapabilities> {
  const [version, kinds] = await Promise.all([
    cluster.request({ method: 'GET', path: '/version' }),
    fetchServedKinds(cluster),
  ]).catch((error: unknown) => {
    throw new SourceError(`the chart was not rendered, because API discovery is incomplete: ${explain(error)}`);
  });
  const kubeVersion = textAt(version, 'gitVersion');
  if (!kubeVersion) throw new SourceError(`the chart was not rendered, because ${cluster.label} reports no version`);
  const names = [...kinds].flatMap(([apiVersion, served]) => [
    apiVersion,
    ...served.map((kind) => `${apiVersion}/${kind}`),
  ]);
  const capabilities: HelmCapabilities = { version: 1, kubeVersion, apiVersions: [...new Set(names)].sort() };
  if (Buffer.byteLength(JSON.stringify(capabilities)) <= MAX_CAPABILITIES_KIB * 1024) return capabilities;
  throw new SourceError(
    `the chart was not rendered, because the names of the API versions and kinds of ${cluster.label} take more than ${MAX_CAPABILITIES_KIB} KiB; delete CRDs that are not in use`,
  );
}
