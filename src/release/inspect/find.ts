// Finds the installed releases by the labels of their workloads, which Helm and the operator both set.
import PQueue from 'p-queue';
import { closestMatch } from '../../config/closest-match.js';
import { textAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { lacksPermission } from '../../kube/errors.js';
import { NAMESPACES } from '../../mirror/resources.js';
import { badFlag } from '../../yaml/input-error.js';
import { Release, RELEASE_LABEL } from '../release.js';
import { WORKLOAD_RESOURCES } from './workloads.js';

const CONCURRENT_NAMESPACES = 8;
const MAX_NAMED = 10;

const namesText = (names: readonly string[]): string =>
  names.slice(0, MAX_NAMED).join(', ') + (names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '');

/** Lists the releases of one namespace, or of all, sorted by namespace and name. */
export async function findReleases(host: Cluster, namespace: string | undefined): Promise<Release[]> {
  const selection = { namespace, labelSelector: RELEASE_LABEL, metadataOnly: true };
  const lists = Object.entries(WORKLOAD_RESOURCES).map(async ([component, resource]) =>
    (await host.list(resource, selection)).flatMap(({ metadata }) => {
      const name = textAt(metadata.labels, RELEASE_LABEL) ?? '';
      return metadata.name === `${name}-${component}` ? new Release(host, metadata.namespace ?? '', name) : [];
    }),
  );
  const byKey = new Map((await Promise.all(lists)).flat().map((one) => [`${one.namespace} ${one.name}`, one]));
  return [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, release]) => release);
}

/** Lists the releases of every namespace. Without a cluster-wide RBAC permission, it asks in each namespace. */
export async function findAllReleases(host: Cluster, onWarning: (message: string) => void): Promise<Release[]> {
  try {
    return await findReleases(host, undefined);
  } catch (error) {
    if (!lacksPermission(error)) throw error;
    const namespaces = await host.list(NAMESPACES, { metadataOnly: true }).catch((second: unknown) => {
      throw lacksPermission(second) ? error : second;
    });
    const denied: string[] = [];
    const queue = new PQueue({ concurrency: CONCURRENT_NAMESPACES });
    const lists = namespaces.map(({ metadata: { name } }) => async () => {
      return findReleases(host, name).catch((inNamespace: unknown) => {
        if (!lacksPermission(inNamespace)) throw inNamespace;
        denied.push(name);
        return [];
      });
    });
    const releases = (await queue.addAll(lists).finally(() => queue.clear())).flat();
    if (denied.length === namespaces.length) throw error;
    if (denied.length > 0)
      onWarning(`you may not list deployments and statefulsets in these namespaces: ${namesText(denied.sort())}`);
    return releases;
  }
}

/** The error for a release that has no config Secret. It names the release that the user probably means. */
export async function unknownReleaseError({ host, namespace, name }: Release): Promise<Error> {
  // The other releases only improve the message, so a denied list is no error here.
  const [here = [], anywhere = []] = await Promise.all(
    [namespace, undefined].map(async (scope) => findReleases(host, scope).catch(() => [])),
  );
  const names = here.map((one) => one.name);
  if (names.includes(name))
    return new Error(`the Secret ${namespace}/${name}-config does not exist; upgrade the release to write it again`);
  const all = [...here, ...anywhere];
  const closest = closestMatch(name, new Set(all.map((one) => one.name)));
  const guess = all.find((one) => one.name === closest);
  const hint = guess
    ? `did you mean ${guess.name} -n ${guess.namespace}?`
    : names.length > 0
      ? `it has ${namesText(names)}`
      : 'see the releases with: vcsync list -A';
  return badFlag(name, `the namespace ${namespace} has no such release; ${hint}`);
}
