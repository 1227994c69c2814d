// The sync specs that `hostNamespaces` adds: one for the Namespaces, and one for each resource of their setup objects.
import type { HostNamespacesConfig } from '../../config/host-namespaces-schema.js';
import { toHostOptionsSchema } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import { targetKey } from '../../converge/target.js';
import { parsePaths } from '../../json/path.js';
import { selectorText } from '../../kinds/label-selector.js';
import { apiVersionOf, resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import type { Translate } from '../kind.js';
import { NAME_MARK } from '../mapping/names.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { NAMESPACES } from '../resources.js';
import type { Counterpart, SyncContext } from '../sync-context.js';
import { Untranslatable } from '../untranslatable.js';
import { hostNamespaceLabels, NamespaceMapper, SetupMapper } from './mappers.js';
import { ROLE_BINDINGS, SETUP_RESOURCES, setupId, setupObjectsOf, subjectFor } from './setup-objects.js';

const MAX_NAME_LENGTH = 63;
const LIMIT_RETRY_MS = 30_000;
const LIMIT_REACHED = 'the tenant has reached its limit';

const creationOrderKey = ({ metadata }: KubeObject): string => `${metadata.creationTimestamp ?? ''} ${metadata.name}`;

export function whyNameRefused(name: string, { hostNamespace }: TenantConfig): string | undefined {
  if (name.length > MAX_NAME_LENGTH)
    return `the name ${name} has more than ${MAX_NAME_LENGTH} characters; use a namespace with a shorter name`;
  return name === hostNamespace
    ? `the host namespace ${name} holds the tenant's record; use a namespace with another name`
    : undefined;
}

/** Older namespaces that can still get a host namespace count too, because several are planned at the same time. */
function isOverLimit({ source, cache, tenant, mapper }: SyncContext, limit: number): boolean {
  const room = limit - cache.countCopies(NAMESPACES);
  if (room <= 0) return true;
  const isAhead = ({ source: other, copy, blockedBecause }: Counterpart): boolean =>
    other !== undefined &&
    !copy &&
    (blockedBecause === undefined || blockedBecause.includes(LIMIT_REACHED)) &&
    creationOrderKey(other) < creationOrderKey(source) &&
    whyNameRefused(mapper.copyOf(other.metadata).name, tenant) === undefined;
  return cache.counterpartsInNamespace(NAMESPACES, undefined).filter(isAhead).length >= room;
}

function whyRefused(name: string, context: SyncContext, { limit }: HostNamespacesConfig): string | undefined {
  const nameRefusal = whyNameRefused(name, context.tenant);
  if (nameRefusal !== undefined) return nameRefusal;
  if (context.copy || !isOverLimit(context, limit)) return undefined;
  context.needs.requeueAfter(LIMIT_RETRY_MS);
  return `${LIMIT_REACHED} of ${limit} host namespaces; delete a namespace, or ask the platform team to raise hostNamespaces.limit`;
}

/** The tenant's own labels and annotations stay behind, because they could lower Pod Security or join a service mesh. */
function namespaceTranslator(config: HostNamespacesConfig): Translate {
  return ({ apiVersion, kind, metadata: { name } }, context) => {
    const reason = whyRefused(name, context, config);
    if (reason !== undefined) throw new Untranslatable('metadata.name', reason);
    const labels = { ...config.labels, ...hostNamespaceLabels(context.tenant) };
    return { apiVersion, kind, metadata: { name, labels, annotations: config.annotations } };
  };
}

function namespaceSyncSpec(tenant: TenantConfig, config: HostNamespacesConfig): SyncSpec {
  const setupObjects = setupObjectsOf(tenant);
  // A host namespace refers to its setup objects, so each has a placeholder as its source while the namespace exists.
  const indexKeys = ({ metadata }: KubeObject): string[] =>
    setupObjects.map(({ resource, name }) =>
      targetKey(resource, { namespace: metadata.annotations?.[NAME_MARK], name }),
    );
  return {
    id: resourceName(NAMESPACES),
    kind: { resource: NAMESPACES, lifecycle: 'holdsObjects', cache: { indexKeys } },
    translate: namespaceTranslator(config),
    config: toHostOptionsSchema.parse({}),
    mapper: new NamespaceMapper({ ...tenant, pattern: config.pattern }),
    from: { side: 'virtual', labelSelector: selectorText(config.selector) || undefined },
    to: { side: 'host', resource: NAMESPACES },
    onlyReferenced: false,
    isDerived: false,
  };
}

function setupSyncSpec(tenant: TenantConfig, { pattern }: HostNamespacesConfig, resource: Resource): SyncSpec {
  const objects = setupObjectsOf(tenant).filter((object) => object.resource === resource);
  const isBinding = resource === ROLE_BINDINGS;
  return {
    id: setupId(resource),
    kind: {
      resource,
      lifecycle: 'plain',
      // The subject is sent at creation only, so that a command that an administrator runs does not replace it.
      fields: isBinding ? { hostOwned: parsePaths('subjects') } : { fullyOwned: parsePaths('spec') },
      cache: {
        placeholder: (name) => ({ apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { ...name } }),
      },
    },
    translate: (object, { source, cache }) => {
      const content = objects.find(({ name }) => name === source.metadata.name)?.content;
      const user = isBinding ? cache.hostUser() : undefined;
      return content && { ...object, ...content, ...(user && { subjects: [subjectFor(user)] }) };
    },
    config: toHostOptionsSchema.parse({}),
    mapper: new SetupMapper({ ...tenant, pattern }, resource),
    from: { side: 'virtual' },
    to: { side: 'host', resource },
    onlyReferenced: false,
    onlyPlaceholders: true,
    isDerived: true,
  };
}

/** Put these after the sync specs of the tenant's own objects, which a lookup by kind must find first. */
export function hostNamespaceSyncSpecs(tenant: TenantConfig): SyncSpec[] {
  const config = tenant.hostNamespaces;
  if (!config) return [];
  return [namespaceSyncSpec(tenant, config), ...SETUP_RESOURCES.map((one) => setupSyncSpec(tenant, config, one))];
}
