// The marks are a stored format: every later release must find the copies that this one made.
import { nameHash, plainNameOf } from '../../converge/names.js';
import { textAt } from '../../json/value.js';
import type { KubeObject, ObjectName, Resource } from '../../kube/object.js';
import { MarkingMapper } from './marking-mapper.js';
import type { Marks } from './name-mapper.js';
import { IMPORTED_LABEL, NAME_MARK, NAMESPACE_MARK, PURPOSE_LABEL } from './names.js';

/** Names the namespace that a copy was made for. If the tenant copies it to another one, the new object is the tenant's. */
const IMPORTED_INTO_MARK = 'vcsync.io/imported-into';

/** It depends only on the copies' name, so that the copies are kept when the config names another object of the host. */
const purposeOf = (copyName: string): string => `every-namespace-${nameHash(copyName)}`;

/**
 * Names the copies of one host object in the tenant's namespaces. Each copy has a source of its own, with the same
 * namespace and name as the copy. The marks name the host's object.
 */
export class EveryNamespaceMapper extends MarkingMapper {
  readonly keepsNames = true;
  readonly hasUniqueNames = false;
  readonly copyNamespace = undefined;
  private readonly purpose: string;

  constructor(
    tenant: string,
    resource: Resource,
    private readonly hostName: ObjectName,
    private readonly copyName: string,
  ) {
    const purpose = purposeOf(copyName);
    super(tenant, { on: 'virtual', resource, purpose });
    this.purpose = purpose;
  }

  copyOf({ namespace }: ObjectName): ObjectName {
    return { namespace, name: this.copyName };
  }

  override sourceOf(copy: KubeObject): ObjectName | undefined {
    const { namespace, labels, annotations } = copy.metadata;
    const source = { namespace, name: plainNameOf(copy) };
    if (textAt(labels, IMPORTED_LABEL) !== this.tenant || !this.canBeSource(source)) return undefined;
    const madeFor = textAt(annotations, IMPORTED_INTO_MARK);
    if (madeFor !== undefined) return madeFor === namespace ? source : undefined;
    // An earlier mapping of the same host object to one namespace made this copy, or someone has removed the mark.
    const isOfHostObject =
      textAt(annotations, NAMESPACE_MARK) === this.hostName.namespace &&
      textAt(annotations, NAME_MARK) === this.hostName.name;
    return isOfHostObject && (textAt(labels, PURPOSE_LABEL) ?? this.purpose) === this.purpose ? source : undefined;
  }

  override marks(source: KubeObject): Marks {
    const { namespace, name } = this.hostName;
    const { labels, annotations } = super.marks({ ...source, metadata: { ...source.metadata, namespace, name } });
    return { labels, annotations: { ...annotations, [IMPORTED_INTO_MARK]: source.metadata.namespace ?? '' } };
  }

  protected canBeSource({ namespace, name }: ObjectName): boolean {
    return namespace !== undefined && name === this.copyName;
  }
}
