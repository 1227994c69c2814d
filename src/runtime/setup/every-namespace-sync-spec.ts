import { EVERY_NAMESPACE, type FromHostConfig } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import { SECRETS } from '../../converge/record/store.js';
import type { Resource } from '../../kube/object.js';
import type { KindImport } from '../../mirror/kind.js';
import { EveryNamespaceMapper } from '../../mirror/mapping/every-namespace-mapper.js';
import type { ImportMapping } from '../../mirror/mapping/mappers.js';
import { mappingsOf, syncSpecFromHost, type SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { CONFIG_MAPS } from '../../mirror/resources.js';

/** The tenant's controller manager writes this ConfigMap in every namespace. */
const ROOT_CA = 'kube-root-ca.crt';

export const isForEveryNamespace = ({ to }: ImportMapping): boolean => to?.namespace === EVERY_NAMESPACE;

const copyNameOf = ({ from, to }: ImportMapping): string | undefined => to?.name ?? from?.name;

/** Says why this resource cannot be imported into every namespace as the config asks, if it cannot. */
export function everyNamespaceProblem(resource: Resource, config: FromHostConfig): string | undefined {
  const mappings = mappingsOf(config).filter(isForEveryNamespace);
  if (mappings.length === 0) return undefined;
  if (resource !== SECRETS && resource !== CONFIG_MAPS)
    return 'cannot be imported into every namespace, as only secrets and configmaps can; name one namespace in place of *';
  return resource === CONFIG_MAPS && mappings.some((mapping) => copyNameOf(mapping) === ROOT_CA)
    ? `cannot import ${ROOT_CA} into every namespace, because Kubernetes writes a ConfigMap of that name there; give the copies another name`
    : undefined;
}

/** Returns the sync spec for a mapping whose target namespace is `*`. */
export function everyNamespaceSyncSpec(
  tenant: TenantConfig,
  kind: KindImport,
  config: FromHostConfig,
  mapping: ImportMapping,
): SyncSpec {
  const hostName = { namespace: mapping.from?.namespace, name: mapping.from?.name ?? '' };
  const copyName = copyNameOf(mapping) ?? '';
  const givesSameName = (other: ImportMapping): boolean =>
    other.from?.name === undefined
      ? other.from?.namespace === hostName.namespace && hostName.name === copyName
      : copyNameOf(other) === copyName;
  const exceptNamespaces = mappingsOf(config)
    .filter((other) => !isForEveryNamespace(other) && givesSameName(other))
    .flatMap(({ to }) => to?.namespace ?? []);
  return {
    ...syncSpecFromHost(tenant, kind, config, { from: hostName, to: { namespace: EVERY_NAMESPACE, name: copyName } }),
    mapper: new EveryNamespaceMapper(tenant.name, kind.resource, hostName, copyName),
    everyNamespace: { hostName, copyName, namespaceSelector: config.namespaceSelector, exceptNamespaces },
  };
}
