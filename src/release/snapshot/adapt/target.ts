// The release that is restored into: its config, and its copies on the host.
import type { TenantConfig } from '../../../config/schema.js';
import { ClusterClient } from '../../../converge/cluster-client.js';
import type { Cluster } from '../../../kube/client/cluster.js';
import { lacksPermission } from '../../../kube/errors.js';
import { resourceName, type KubeObject, type ObjectName, type Resource } from '../../../kube/object.js';
import { selects } from '../../../kube/selector.js';
import { listHostNamespaces } from '../../../mirror/host-namespaces/list.js';
import { withEscapedKeys } from '../../../mirror/mapping/escaped-keys.js';
import type { SyncSpec } from '../../../mirror/mapping/sync-spec.js';
import { withPatches } from '../../../mirror/mapping/translate.js';
import { HostResources } from '../../../runtime/setup/host-resources.js';
import { problemLocator, syncSpecsOf } from '../../../runtime/setup/sync-specs.js';
import { readConfigSecret } from '../../inspect/config-secret.js';
import { syncerConfigOf } from '../../inspect/syncer-config.js';
import type { SnapshotContext } from '../context.js';

export interface RestoreTarget {
  readonly host: Cluster;
  readonly tenant: TenantConfig;
  /** The sync specs of the tenant's own objects that get a copy on the host. */
  readonly syncSpecs: readonly SyncSpec[];
}

export interface ListedCopy {
  readonly source: ObjectName;
  readonly copy: KubeObject;
}

export async function readTarget({ release }: Pick<SnapshotContext, 'release'>): Promise<RestoreTarget> {
  const secret = await readConfigSecret(release);
  const loaded = secret && syncerConfigOf(release, secret).loaded;
  const tenant = loaded?.value.tenants[0];
  if (!loaded || !tenant)
    throw new Error(`the Secret ${release.name}-config does not exist; upgrade the release to write it again`);
  const client = new ClusterClient(release.host);
  const host = new HostResources(async () => Promise.resolve(client));
  const all = await syncSpecsOf(tenant, { host }, problemLocator(loaded.positionOf, 0));
  return { host: release.host, tenant, syncSpecs: all.filter(({ to, isDerived }) => to.side === 'host' && !isDerived) };
}

/** Returns undefined if the target does not mirror the resource. */
export function syncSpecFor({ syncSpecs }: RestoreTarget, resource: Resource): SyncSpec | undefined {
  return syncSpecs.find(({ id }) => id === resourceName(resource));
}

export function isSelected({ from }: SyncSpec, source: KubeObject): boolean {
  return selects({ labelSelector: from.labelSelector }, source);
}

/** Returns an object with the name, the patches and the marks that the syncer would give the source's copy. */
export function asCopy(syncSpec: SyncSpec, source: KubeObject): KubeObject {
  const { mapper } = syncSpec;
  const { labels, annotations } = source.metadata;
  const escaped = { labels: withEscapedKeys(labels), annotations: withEscapedKeys(annotations) };
  const copy = withPatches(syncSpec, { ...source, metadata: { ...mapper.copyOf(source.metadata), ...escaped } });
  const marks = mapper.marks(source);
  const metadata = {
    ...copy.metadata,
    labels: { ...copy.metadata.labels, ...marks.labels },
    annotations: { ...copy.metadata.annotations, ...marks.annotations },
  };
  return { ...copy, metadata };
}

/** Lists the copies of one resource. A cluster-scoped copy may have been made for another tenant of the same name. */
export async function listCopies(
  { host, tenant }: RestoreTarget,
  { mapper, to: { resource } }: SyncSpec,
  { metadataOnly = false } = {},
): Promise<ListedCopy[]> {
  const namespaces =
    resource.namespaced && tenant.hostNamespaces
      ? (await listHostNamespaces(host, tenant)).map(({ metadata }) => metadata.name)
      : [mapper.copyNamespace];
  const listed: ListedCopy[] = [];
  for (const namespace of namespaces) {
    for (const copy of await host.list(resource, { namespace, labelSelector: mapper.copySelector, metadataOnly })) {
      const source = mapper.sourceOf(copy);
      if (source) listed.push({ source, copy });
    }
  }
  return listed;
}

/** Lists the metadata of the copies of every resource that the caller may list, except Pods. */
export async function listAllCopies(target: RestoreTarget): Promise<(ListedCopy & { syncSpec: SyncSpec })[]> {
  const all: (ListedCopy & { syncSpec: SyncSpec })[] = [];
  for (const syncSpec of target.syncSpecs.filter(({ kind }) => kind.lifecycle !== 'runOnce')) {
    const listed = await listCopies(target, syncSpec, { metadataOnly: true }).catch((error: unknown) => {
      if (lacksPermission(error)) return [];
      throw error;
    });
    for (const one of listed) all.push({ ...one, syncSpec });
  }
  return all;
}
