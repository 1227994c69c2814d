import PQueue from 'p-queue';
import type { RecordState } from '../../../converge/record/record.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import { targetKey } from '../../../converge/target.js';
import { listAt, textAt } from '../../../json/value.js';
import { API_SERVICES, isGatewayApiService, METRICS_API_VERSION, METRICS_KINDS } from '../../../kinds/metrics-api.js';
import { fetchGroups, type GroupVersion } from '../../../kube/discovery/api-groups.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { explainError } from '../../../kube/errors.js';
import { apiVersionOf } from '../../../kube/object.js';
import { groupVersionPath } from '../../../kube/client/urls.js';
import { SourceError } from '../errors.js';

/** The capabilities must fit on Helm's command line, and in the bundle's record beside its inventory. */
const MAX_CAPABILITIES_KIB = 512;
const DISCOVERY_CONCURRENCY = 8;

async function fetchKinds(cluster: Cluster, listed: GroupVersion): Promise<string[]> {
  const path = groupVersionPath(listed);
  const answer = await cluster.request({ method: 'GET', path });
  if (textAt(answer, 'kind') !== 'APIResourceList') throw new Error(`${path} lists no resources`);
  return listAt(answer, 'resources').flatMap((item) => textAt(item, 'kind') ?? []);
}

/** The entries of `.Capabilities.APIVersions` for one version of a group. */
async function namesOf(cluster: Cluster, listed: GroupVersion, record: RecordState | undefined): Promise<string[]> {
  const apiVersion = apiVersionOf(listed);
  try {
    const kinds = listed.kinds ?? (await fetchKinds(cluster, listed));
    return [apiVersion, ...kinds.map((kind) => `${apiVersion}/${kind}`)];
  } catch (error) {
    const name = `${listed.version}.${listed.group}`;
    // The gateway's metrics API is unavailable for a moment after each restart of the syncer, and its kinds are known.
    const apiService =
      apiVersion === METRICS_API_VERSION ? await cluster.get(API_SERVICES, { name }).catch(() => undefined) : undefined;
    if (apiService && isGatewayApiService(apiService))
      return [apiVersion, ...Object.values(METRICS_KINDS).map((kind) => `${apiVersion}/${kind}`)];
    // The chart itself runs the server that is down, so this render may be the one that repairs it.
    if (record?.inventory[targetKey(API_SERVICES, { name })]) {
      const stored = record.runs?.accepted?.capabilities?.apiVersions ?? [];
      return stored.filter((one) => one === apiVersion || one.startsWith(`${apiVersion}/`));
    }
    const remedy = listed.group === '' ? '' : `; repair or delete the APIService ${name}`;
    throw new Error(`${apiVersion} cannot be read (${explainError(error)})${remedy}`, { cause: error });
  }
}

async function fetchNames(cluster: Cluster, record: RecordState | undefined): Promise<string[]> {
  const versions = [{ group: '', version: 'v1' }, ...(await fetchGroups(cluster))];
  const queue = new PQueue({ concurrency: DISCOVERY_CONCURRENCY });
  try {
    return (await queue.addAll(versions.map((one) => async () => namesOf(cluster, one, record)))).flat();
  } finally {
    queue.clear();
  }
}

/**
 * What `helm install` would put into `.Capabilities` for this cluster. An unreadable API group is an error, unless its
 * APIService is in the inventory of the bundle's `record`. Such a group keeps its stored entries.
 */
export async function discoverCapabilities(cluster: Cluster, record?: RecordState): Promise<HelmCapabilities> {
  const [version, names] = await Promise.all([
    cluster.request({ method: 'GET', path: '/version' }),
    fetchNames(cluster, record),
  ]).catch((error: unknown) => {
    throw new SourceError(`the chart was not rendered, because API discovery is incomplete: ${explainError(error)}`);
  });
  const kubeVersion = textAt(version, 'gitVersion');
  if (!kubeVersion) throw new SourceError(`the chart was not rendered, because ${cluster.label} reports no version`);
  const capabilities: HelmCapabilities = { version: 1, kubeVersion, apiVersions: [...new Set(names)].sort() };
  if (Buffer.byteLength(JSON.stringify(capabilities)) <= MAX_CAPABILITIES_KIB * 1024) return capabilities;
  throw new SourceError(
    `the chart was not rendered, because the names of the API versions and kinds of ${cluster.label} take more than ${MAX_CAPABILITIES_KIB} KiB; delete CRDs that are not in use`,
  );
}
