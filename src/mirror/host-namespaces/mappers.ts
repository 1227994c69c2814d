// The implementations of `NameMapper` for `hostNamespaces`. The names that they give are a stored format.
import type { Owner } from '../../converge/target.js';
import type { JsonObject } from '../../json/value.js';
import { resourceName, type KubeObject, type ObjectName, type Resource, type StringMap } from '../../kube/object.js';
import { HOST_NAMESPACE_MARK, MarkingMapper } from '../mapping/marking-mapper.js';
import type { CompanionPlacement, NameMapper, ToHostMapper } from '../mapping/name-mapper.js';
import { TENANT_LABEL } from '../mapping/names.js';
import { NAMESPACES, NETWORK_POLICIES } from '../resources.js';
import { CREATED_BY_KUBERNETES, hostNamespaceFor, RESERVED_PREFIX, SETUP_PURPOSE } from './names.js';

export interface TenantWithPattern {
  readonly name: string;
  readonly hostNamespace: string;
  readonly pattern: string;
}

/** The labels that all of a tenant's host namespaces have, and no other namespace has. */
export function hostNamespaceLabels({ name, hostNamespace }: Omit<TenantWithPattern, 'pattern'>): StringMap {
  return { [TENANT_LABEL]: name, [HOST_NAMESPACE_MARK]: hostNamespace };
}

/** Maps the tenant's Namespaces themselves. Only a namespace that has all of this tenant's marks is ours. */
export class NamespaceMapper extends MarkingMapper {
  readonly copyNamespace = undefined;
  readonly keepsNames = false;
  readonly hasUniqueNames = false;

  constructor(private readonly owner: TenantWithPattern) {
    super(owner.name, { on: 'host', resource: NAMESPACES, hostNamespace: owner.hostNamespace });
  }

  copyOf({ name }: ObjectName): ObjectName {
    return { name: hostNamespaceFor(this.owner.pattern, name) };
  }

  override sourceOf(copy: KubeObject): ObjectName | undefined {
    const { name, annotations } = copy.metadata;
    const { hostNamespace } = this.owner;
    const isOurs = annotations?.[HOST_NAMESPACE_MARK] === hostNamespace && name !== hostNamespace;
    return isOurs ? super.sourceOf(copy) : undefined;
  }

  /** A namespace is never adopted, so one without our marks is foreign. */
  override ownerOf(live: KubeObject, source: ObjectName, uid: string | undefined): Owner {
    const owner = super.ownerOf(live, source, uid);
    return owner.is === 'unmarked' ? { is: 'foreign', owner: 'another user of the host' } : owner;
  }

  protected canBeSource({ namespace }: ObjectName): boolean {
    return namespace === undefined;
  }
}

/** Puts each copy into the host namespace of its source's namespace. */
abstract class PerNamespaceMapper extends MarkingMapper {
  readonly copyNamespace = undefined;

  constructor(
    protected readonly owner: TenantWithPattern,
    protected readonly resource: Resource,
    purpose?: string,
  ) {
    super(owner.name, { on: 'host', resource, purpose });
  }

  copyOf(source: ObjectName): ObjectName {
    return { namespace: hostNamespaceFor(this.owner.pattern, source.namespace ?? ''), name: this.nameOf(source) };
  }

  override sourceOf(copy: KubeObject): ObjectName | undefined {
    const source = super.sourceOf(copy);
    const { namespace } = copy.metadata;
    const isInPlace = source && this.copyOf(source).namespace === namespace && namespace !== this.owner.hostNamespace;
    return isInPlace ? source : undefined;
  }

  override get namespaceSelector(): JsonObject {
    return { matchLabels: hostNamespaceLabels(this.owner) };
  }

  protected canBeSource({ namespace }: ObjectName): boolean {
    return namespace !== undefined;
  }

  protected abstract nameOf(source: ObjectName): string;
}

/** Names companions, such as a Pod's token Secret. */
class CompanionMapper extends PerNamespaceMapper {
  readonly keepsNames = false;
  readonly hasUniqueNames = true;

  protected nameOf(source: ObjectName): string {
    return RESERVED_PREFIX + this.translatedName(source);
  }
}

/** Names the RoleBinding and the platform team's objects. A tenant can have NetworkPolicies too, so ours get a prefix. */
export class SetupMapper extends PerNamespaceMapper {
  readonly keepsNames = false;
  readonly hasUniqueNames = false;

  constructor(owner: TenantWithPattern, resource: Resource) {
    super(owner, resource, SETUP_PURPOSE);
  }

  protected nameOf({ name }: ObjectName): string {
    return this.resource === NETWORK_POLICIES ? RESERVED_PREFIX + name : name;
  }
}

/** For the tenant's namespaced objects. Each keeps its name, unless Kubernetes or vcsync uses that name on the host. */
export class HostNamespacesMapper extends PerNamespaceMapper implements ToHostMapper {
  readonly keepsNames = true;
  readonly hasUniqueNames = false;

  constructor(
    owner: TenantWithPattern,
    resource: Resource,
    /** Names the companions that are in no host namespace, such as a PVC's placeholder volume. */
    private readonly fallback: ToHostMapper,
  ) {
    super(owner, resource);
  }

  forCompanion(companion: CompanionPlacement): NameMapper {
    const { on, resource, purpose } = companion;
    return on === 'host' && resource.namespaced
      ? new CompanionMapper(this.owner, resource, purpose)
      : this.fallback.forCompanion(companion);
  }

  protected nameOf(source: ObjectName): string {
    const { name } = source;
    if (name.startsWith(RESERVED_PREFIX)) return RESERVED_PREFIX + this.translatedName(source);
    return name === CREATED_BY_KUBERNETES[resourceName(this.resource)] ? RESERVED_PREFIX + name : name;
  }
}
