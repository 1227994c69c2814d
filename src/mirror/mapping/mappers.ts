// The implementations of `NameMapper`. To add a way of naming copies, add a class here and pick it in `toHostMapper`.
import type { ToHostConfig } from '../../config/mirror-schema.js';
import type { TenantConfig } from '../../config/schema.js';
import type { ObjectName, Resource } from '../../kube/object.js';
import { HostNamespacesMapper } from '../host-namespaces/mappers.js';
import { MarkingMapper } from './marking-mapper.js';
import type { CompanionPlacement, NameMapper, ToHostMapper } from './name-mapper.js';

/** The settings that decide where a tenant's copies are. */
export interface TenantOnHost extends Pick<TenantConfig, 'name' | 'hostNamespace'> {
  readonly hostNamespaces?: { readonly pattern: string } | undefined;
}

/** Which host objects are imported, and where they go. An omitted part means any in `from`, and unchanged in `to`. */
export interface ImportMapping {
  readonly from?: Partial<ObjectName>;
  readonly to?: Partial<ObjectName>;
  /** The copies' names get a hash, because the objects of several namespaces are imported into one. */
  readonly isHashed?: boolean;
  /** Set for an import that no config lists. Its copies carry this word, and no other import prunes them. */
  readonly purpose?: string;
}

function hasScopeOf(resource: Resource, { namespace }: ObjectName): boolean {
  return (namespace !== undefined) === resource.namespaced;
}

/** Names the companions of sources. A companion's name contains its purpose and a hash, under any `naming`. */
class CompanionMapper extends MarkingMapper {
  readonly keepsNames = false;
  readonly hasUniqueNames = true;
  readonly copyNamespace: string | undefined;

  constructor(
    tenant: TenantOnHost,
    private readonly sourceResource: Resource,
    companion: CompanionPlacement,
  ) {
    super(tenant.name, companion);
    this.copyNamespace = companion.resource.namespaced ? tenant.hostNamespace : undefined;
  }

  copyOf(source: ObjectName): ObjectName {
    return { namespace: this.copyNamespace, name: this.translatedName(source) };
  }

  protected canBeSource(source: ObjectName): boolean {
    return hasScopeOf(this.sourceResource, source);
  }
}

/** Puts the copies from all of a tenant's namespaces into its one host namespace. */
abstract class SharedNamespaceMapper extends MarkingMapper implements ToHostMapper {
  readonly copyNamespace: string | undefined;

  constructor(
    private readonly tenantOnHost: TenantOnHost,
    private readonly resource: Resource,
  ) {
    const { name, hostNamespace } = tenantOnHost;
    super(name, { on: 'host', resource, hostNamespace: resource.namespaced ? undefined : hostNamespace });
    this.copyNamespace = resource.namespaced ? hostNamespace : undefined;
  }

  forCompanion(companion: CompanionPlacement): NameMapper {
    return new CompanionMapper(this.tenantOnHost, this.resource, companion);
  }

  protected canBeSource(source: ObjectName): boolean {
    return hasScopeOf(this.resource, source);
  }
}

/** For `naming: translate`. A copy's name contains the source's name and namespace, the tenant, and a hash of them. */
class TranslateMapper extends SharedNamespaceMapper {
  readonly keepsNames = false;
  readonly hasUniqueNames = true;

  copyOf(source: ObjectName): ObjectName {
    return { namespace: this.copyNamespace, name: this.translatedName(source) };
  }
}

/** For `naming: keep`. Sources with the same name in two namespaces compete for one copy, and the first one gets it. */
class KeepMapper extends SharedNamespaceMapper {
  readonly keepsNames = true;
  readonly hasUniqueNames = false;

  copyOf({ name }: ObjectName): ObjectName {
    return { namespace: this.copyNamespace, name };
  }
}

/** Names the copies of host objects in the tenant's cluster. */
export class ImportMapper extends MarkingMapper {
  readonly keepsNames: boolean;
  readonly hasUniqueNames: boolean;
  readonly copyNamespace: string | undefined;

  constructor(
    tenant: string,
    private readonly resource: Resource,
    private readonly mapping: ImportMapping,
  ) {
    super(tenant, { on: 'virtual', resource, purpose: mapping.purpose });
    this.hasUniqueNames = mapping.isHashed === true;
    this.keepsNames = !this.hasUniqueNames && mapping.to?.name === undefined;
    this.copyNamespace = mapping.to?.namespace;
  }

  copyOf(source: ObjectName): ObjectName {
    const name = this.mapping.to?.name ?? (this.hasUniqueNames ? this.translatedName(source) : source.name);
    return { namespace: this.copyNamespace, name };
  }

  protected canBeSource(source: ObjectName): boolean {
    const { namespace = source.namespace, name = source.name } = this.mapping.from ?? {};
    return hasScopeOf(this.resource, source) && namespace === source.namespace && name === source.name;
  }
}

export function toHostMapper(tenant: TenantOnHost, resource: Resource, naming: ToHostConfig['naming']): ToHostMapper {
  const pattern = tenant.hostNamespaces?.pattern;
  if (pattern && resource.namespaced)
    return new HostNamespacesMapper({ ...tenant, pattern }, resource, new TranslateMapper(tenant, resource));
  return naming === 'keep' ? new KeepMapper(tenant, resource) : new TranslateMapper(tenant, resource);
}
