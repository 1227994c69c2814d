import { stringifyJson } from '../../json/text.js';
import type { Cluster, ListOptions } from '../../kube/client/cluster.js';
import type { KubeObject, Resource } from '../../kube/object.js';

/** The most that the metrics API keeps of one list, measured as JSON. */
export const MAX_ANSWER_BYTES = 32 * 2 ** 20;

/** Lists objects, and keeps only what `trim` returns of each. Throws when that exceeds `MAX_ANSWER_BYTES`. */
export async function listBounded(
  cluster: Cluster,
  resource: Resource,
  options: ListOptions,
  trim: (object: KubeObject) => KubeObject,
): Promise<KubeObject[]> {
  let bytes = 0;
  const transform = (object: KubeObject): KubeObject => {
    const trimmed = trim(object);
    bytes += stringifyJson(trimmed).length;
    if (bytes <= MAX_ANSWER_BYTES) return trimmed;
    throw new Error(`the names and labels of the ${resource.plural} in ${cluster.label} take more than 32 MiB`);
  };
  return cluster.list(resource, { ...options, transform });
}
