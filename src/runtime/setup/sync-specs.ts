import { distance } from 'fastest-levenshtein';
import { InputError, type Position, type InputProblem } from '../../yaml/input-error.js';
import {
  fromHostOptionsSchema,
  toHostOptionsSchema,
  type FromHostConfig,
  type ToHostConfig,
} from '../../config/mirror-schema.js';
import { closestMatch } from '../../config/closest-match.js';
import type { TenantConfig } from '../../config/schema.js';
import { CRDS } from '../../converge/cluster-client.js';
import type { KeyPath } from '../../json/key-path.js';
import { textAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import { lacksPermission } from '../../kube/errors.js';
import { resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { FROM_HOST, TO_HOST, WORKLOADS_FROM_HOST, WORKLOADS_TO_HOST } from '../../mirror/kinds/catalog.js';
import { findKindBySpelling, spellingsOf } from '../../mirror/kinds/resource-spellings.js';
import type { KindImport, KindSync } from '../../mirror/kind.js';
import { hostNamespaceSyncSpecs } from '../../mirror/host-namespaces/sync-specs.js';
import { statusFromCopy, statusFromSource, type CrdPair } from '../../mirror/kinds/custom/status.js';
import { withDeclaredReferences } from '../../mirror/kinds/custom/declared-references.js';
import { importedCrds, isImportedCrd, ownCrdRevision, versionToMirror } from '../../mirror/kinds/custom/crds.js';
import { nodes } from '../../mirror/kinds/nodes.js';
import { serviceMappingProblem } from '../../mirror/kinds/services/import/mapping-problem.js';
import { withServiceImports } from '../../mirror/kinds/services/import/sync-specs.js';
import { replacingDefaultClass } from '../../mirror/kinds/storage/default-class.js';
import { GATEWAY_KINDS } from '../../mirror/kinds/traffic/gateways.js';
import {
  CSI_STORAGE_CAPACITIES,
  EVENTS,
  GATEWAYS,
  NODES,
  PODS,
  SERVICES,
  STORAGE_CLASSES,
} from '../../mirror/resources.js';
import { mappingsOf, syncSpecFromHost, syncSpecsToHost, type SyncSpec } from '../../mirror/mapping/sync-spec.js';
import { operatorImportProblem, withOperatorImports } from '../../mirror/operator-imports/sync-specs.js';
import { defaultClassSyncSpecs } from './default-class-sync-spec.js';
import { everyNamespaceProblem, everyNamespaceSyncSpec, isForEveryNamespace } from './every-namespace-sync-spec.js';
import type { HostResources } from './host-resources.js';
import { nodeOptionProblem, nodeSyncSpec } from './node-sync-spec.js';

type MirrorSection = 'toHost' | 'fromHost';
type ProblemLocator = (section: MirrorSection, spelling: string, message: string, within?: KeyPath) => InputProblem;

interface SyncSpecClusters {
  readonly host: HostResources;
  /** If this is given, each custom resource uses a version that the tenant's cluster serves too. */
  readonly virtual?: Cluster | undefined;
}

interface KindIn {
  readonly toHost: KindSync;
  readonly fromHost: KindImport;
}
type KindLists = { readonly [Section in MirrorSection]: readonly KindIn[Section][] };

/** Kinds that a program adds through the library. Each is mirrored only if a config lists its resource. */
export type AddedKinds = Partial<KindLists>;

/** How a custom resource is mirrored if no program has added a kind for it. */
const CUSTOM_KINDS: { [Section in MirrorSection]: (resource: Resource, crds: CrdPair) => KindIn[Section] } = {
  toHost: (resource, crds) => {
    const known = resource.group === GATEWAYS.group ? GATEWAY_KINDS.get(resource.plural) : undefined;
    const { translateStatus, ...kind } = known ?? {};
    return { ...kind, resource, lifecycle: 'plain', ...statusFromCopy(crds, translateStatus) };
  },
  fromHost: (resource, crds) => ({ resource, lifecycle: 'plain', ...statusFromSource(crds) }),
};

const BUILT_IN: KindLists = { toHost: TO_HOST, fromHost: FROM_HOST };

export function problemLocator(positionOf: (path: KeyPath) => Position, index: number): ProblemLocator {
  return (section, spelling, message, within = []) => ({
    position: positionOf(['tenants', index, section, spelling, ...within]),
    message: `tenants[${index}].${section}.${spelling} ${message}`,
  });
}

function optionProblem(
  section: MirrorSection,
  resource: Resource,
  config: ToHostConfig | FromHostConfig | false,
): string | undefined {
  if (!config || !('mappings' in config)) return undefined;
  const ofServices = resource === SERVICES ? serviceMappingProblem(config.mappings) : undefined;
  if (ofServices !== undefined) return ofServices;
  const needsMappings = resource.namespaced && resource !== EVENTS && resource !== CSI_STORAGE_CAPACITIES;
  if (needsMappings === Object.keys(config.mappings).length > 0) return everyNamespaceProblem(resource, config);
  return needsMappings
    ? 'needs mappings, such as { mappings: { host-namespace/name: tenant-namespace/name } }'
    : `takes no mappings under ${section}`;
}

/** Finds the errors in a tenant's `toHost` and `fromHost` that can be found without asking the host. */
export function resourceProblems(tenant: TenantConfig, problemAt: ProblemLocator): InputProblem[] {
  return (['toHost', 'fromHost'] as const).flatMap((section) => {
    const spellings = Object.keys(tenant[section]);
    return Object.entries<ToHostConfig | FromHostConfig | false>(tenant[section]).flatMap(([spelling, config]) => {
      const kind = findKindBySpelling<KindSync | KindImport>(BUILT_IN[section], spelling);
      const first = kind && spellings.find((other) => findKindBySpelling([kind], other));
      if (first !== undefined && first !== spelling)
        return [problemAt(section, spelling, `is the same resource as "${first}"; keep one of them`)];
      const wrongImport = config && 'references' in config ? operatorImportProblem(config) : undefined;
      if (wrongImport) return [problemAt(section, spelling, wrongImport.message, wrongImport.path)];
      const guess = closestMatch(
        spelling.toLowerCase(),
        BUILT_IN[section].flatMap(({ resource }) => spellingsOf(resource)),
      );
      // A name that is not close to a built-in one may be a custom resource, which only the host can confirm.
      const isTypo =
        !kind &&
        guess !== undefined &&
        spelling.length > 5 &&
        distance(spelling.toLowerCase(), guess) <= (spelling.length > 8 ? 2 : 1);
      const other =
        !kind && findKindBySpelling([...TO_HOST, ...FROM_HOST], spelling)
          ? `cannot be mirrored under ${section}`
          : undefined;
      const message = kind
        ? (optionProblem(section, kind.resource, config) ??
          (kind === nodes ? nodeOptionProblem(tenant, config) : undefined))
        : (other ?? (isTypo ? `is not a known resource; did you mean "${guess}"?` : undefined));
      return message === undefined ? [] : [problemAt(section, spelling, message)];
    });
  });
}

/** Resolves the kinds that a config names. For a custom resource, it also adds a sync spec that imports the CRD. */
class KindResolver {
  readonly definitions = new Map<string, SyncSpec>();

  constructor(
    private readonly tenant: TenantConfig,
    private readonly clusters: SyncSpecClusters,
    private readonly problemAt: ProblemLocator,
    private readonly added: AddedKinds,
  ) {}

  async resource(section: MirrorSection, spelling: string, within = spelling): Promise<Resource> {
    try {
      return (
        findKindBySpelling([...TO_HOST, ...FROM_HOST], spelling)?.resource ??
        (await this.clusters.host.resolve(spelling))
      );
    } catch (error) {
      throw error instanceof UnknownResourceError
        ? new InputError([this.problemAt(section, within, `names an unknown resource: ${error.message}`)])
        : error;
    }
  }

  async kind<Section extends MirrorSection>(section: Section, spelling: string): Promise<KindIn[Section]> {
    const builtIn = findKindBySpelling(BUILT_IN[section], spelling);
    if (builtIn) return builtIn;
    const found = await this.resource(section, spelling);
    const added = this.added[section]?.find(({ resource }) => resourceName(resource) === resourceName(found));
    if (!added) return this.custom(section, spelling, found);
    if (!(await this.clusters.host.crdOf(added.resource))) return added;
    const plain = await this.custom(section, spelling, added.resource);
    const withheld = [...(plain.fields?.withheld ?? []), ...(added.fields?.withheld ?? [])];
    return { ...plain, ...added, fields: { ...added.fields, withheld } };
  }

  private async tenantCrd(name: string): Promise<KubeObject | undefined> {
    return this.clusters.virtual?.get(CRDS, { name }).catch((error: unknown) => {
      // The sync that needs this RBAC permission reports the error, and `vcsync check` gives the remedy.
      if (lacksPermission(error)) return undefined;
      throw error;
    });
  }

  private async custom<Section extends MirrorSection>(
    section: Section,
    spelling: string,
    served: Resource,
  ): Promise<KindIn[Section]> {
    const name = resourceName(served);
    const crd = await this.clusters.host.crdOf(served);
    // A built-in kind such as Deployment or RoleBinding would act on the host with no reference translated.
    if (!crd)
      throw new InputError([
        this.problemAt(
          section,
          spelling,
          'is a built-in resource that cannot be mirrored; only custom resources can be added',
        ),
      ]);
    const tenantCrd = await this.tenantCrd(name);
    const version = versionToMirror(crd, tenantCrd, served.version);
    const resource = { ...served, version: textAt(version, 'name') ?? served.version };
    this.definitions.set(name, {
      ...syncSpecFromHost(this.tenant, importedCrds, fromHostOptionsSchema.parse({ prune: false }), { from: { name } }),
      definition: crd.metadata,
      ownCrdRevision: ownCrdRevision(tenantCrd, this.tenant.name),
    });
    const isImported = !tenantCrd || isImportedCrd(tenantCrd, this.tenant.name);
    const crds = { version: resource.version, host: crd, tenant: tenantCrd, isImported };
    return CUSTOM_KINDS[section](resource, crds);
  }

  /** Returns the preset's kinds and the listed kinds, without those that are turned off. */
  async section<Section extends MirrorSection, Options>(
    section: Section,
    listed: Record<string, Options | false>,
    preset: readonly KindIn[Section][],
    defaults: Options,
  ): Promise<{ kind: KindIn[Section]; config: Options; spelling: string }[]> {
    const chosen = new Map(
      preset.map((kind) => [resourceName(kind.resource), { kind, config: defaults, spelling: kind.resource.plural }]),
    );
    for (const [spelling, config] of Object.entries(listed)) {
      const kind =
        config === false ? findKindBySpelling(BUILT_IN[section], spelling) : await this.kind(section, spelling);
      if (kind && config !== false) chosen.set(resourceName(kind.resource), { kind, config, spelling });
      else if (kind) chosen.delete(resourceName(kind.resource));
    }
    return [...chosen.values()];
  }
}

function importSyncSpecs(
  tenant: TenantConfig,
  kind: KindImport,
  config: FromHostConfig,
  toHost: readonly SyncSpec[],
): SyncSpec[] {
  const { resource } = kind;
  if (resource === NODES) {
    // Keep the Nodes when Pods are no longer mirrored. The tenant's cluster deletes Pods whose Node is missing.
    const prune = config.prune && toHost.some((syncSpec) => syncSpec.kind.resource === PODS);
    return [nodeSyncSpec(tenant, kind, { ...config, prune })];
  }
  if (resource === STORAGE_CLASSES)
    return [syncSpecFromHost(tenant, { toVirtual: replacingDefaultClass, ...kind }, config, {})];
  if (resource === EVENTS) {
    // The Events of an object with no namespace are in `default`.
    const namespaces = new Set(
      toHost.flatMap(({ to, mapper }) =>
        to.side !== 'host' ? [] : [to.resource.namespaced ? mapper.copyNamespace : 'default'],
      ),
    );
    return [...namespaces].map((namespace) =>
      syncSpecFromHost(tenant, kind, config, { from: { namespace }, isHashed: true }),
    );
  }
  const defaultMapping =
    resource === CSI_STORAGE_CAPACITIES ? { to: { namespace: 'kube-system' }, isHashed: true } : {};
  const mappings = mappingsOf(config);
  return (mappings.length > 0 ? mappings : [defaultMapping]).map((mapping) =>
    isForEveryNamespace(mapping)
      ? everyNamespaceSyncSpec(tenant, kind, config, mapping)
      : syncSpecFromHost(tenant, kind, config, mapping),
  );
}

/** Returns every sync spec of a tenant. It contacts a cluster only for custom resources. */
export async function syncSpecsOf(
  tenant: TenantConfig,
  clusters: SyncSpecClusters,
  problemAt: ProblemLocator,
  added: AddedKinds = {},
): Promise<SyncSpec[]> {
  const resolver = new KindResolver(tenant, clusters, problemAt, added);
  const hasWorkloads = tenant.preset === 'workloads';
  const toHost: SyncSpec[] = [];
  const chosen = await resolver.section(
    'toHost',
    tenant.toHost,
    hasWorkloads ? WORKLOADS_TO_HOST : [],
    toHostOptionsSchema.parse({}),
  );
  // With Pods turned off, their copies still run on the host. Do not prune the ConfigMaps and Secrets that they mount.
  const arePodsOff = hasWorkloads && !chosen.some(({ kind }) => kind.resource === PODS);
  for (const { kind, config: listed, spelling } of chosen) {
    const config = arePodsOff && kind.cache?.onlyReferenced ? { ...listed, prune: false } : listed;
    const references = await Promise.all(
      config.references.map(async (one) => ({
        ...one,
        resource: await resolver.resource('toHost', one.resource, spelling),
      })),
    );
    toHost.push(...syncSpecsToHost(tenant, withDeclaredReferences(kind, references, config), config));
  }
  const imports = await resolver.section(
    'fromHost',
    tenant.fromHost,
    hasWorkloads ? WORKLOADS_FROM_HOST : tenant.scheduling === 'tenant' ? [nodes] : [],
    fromHostOptionsSchema.parse({}),
  );
  const problems = imports.flatMap(({ kind, config, spelling }) => {
    const message = optionProblem('fromHost', kind.resource, config);
    return message === undefined ? [] : [problemAt('fromHost', spelling, message)];
  });
  if (problems.length > 0) throw new InputError(problems);
  return withServiceImports(tenant, [
    ...resolver.definitions.values(),
    ...withOperatorImports(tenant, toHost),
    ...imports.flatMap(({ kind, config }) => importSyncSpecs(tenant, kind, config, toHost)),
    ...defaultClassSyncSpecs(tenant, toHost),
    ...hostNamespaceSyncSpecs(tenant),
  ]);
}
