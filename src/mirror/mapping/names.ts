import { nameHash, plainNameOf, suffixed } from '../../converge/names.js';
import type { Owner } from '../../converge/target.js';
import { textAt } from '../../json/value.js';
import type { KubeObject, ObjectName, StringMap } from '../../kube/object.js';

// Names and marks are a stored format: every later release must find the copies that this one made.

/** On a copy on the host. */
export const TENANT_LABEL = 'vcsync.io/tenant';
/** On a copy in the tenant's cluster. */
export const IMPORTED_LABEL = 'vcsync.io/imported';
/** On a companion, such as a Pod's token Secret. */
export const PURPOSE_LABEL = 'vcsync.io/purpose';
export const NAME_MARK = 'vcsync.io/name';
/** An annotation, and on the host a label too, for selectors. */
export const NAMESPACE_MARK = 'vcsync.io/namespace';
export const UID_MARK = 'vcsync.io/uid';
/** On a copy that the tenant has asked to outlive its source. */
export const RETAINED_MARK = 'vcsync.io/retained';
/** The copy's own resource. An operator may give a copy's name and marks to a child of another kind. */
const RESOURCE_MARK = 'vcsync.io/resource';
/** On a copy that has no namespace: the host namespace of its tenant. */
const HOME_MARK = 'vcsync.io/host-namespace';

/** Short enough for any kind, and for a label's value. */
const MAX_NAME_LENGTH = 63;

/** A companion's name has its `purpose` in it, so that it is not the name of any source's own copy. */
export function translatedName(tenant: string, { namespace = '', name }: ObjectName, purpose?: string): string {
  const stem = [purpose, name, namespace, tenant].filter(Boolean).join('-');
  return suffixed(
    stem,
    nameHash(JSON.stringify([tenant, namespace, name, ...(purpose ? [purpose] : [])])),
    MAX_NAME_LENGTH,
  );
}

/** Of the tenant's record on the host, and of its Lease. */
export function recordName(tenant: { name: string; hostNamespace: string }): { namespace: string; name: string } {
  return { namespace: tenant.hostNamespace, name: `vcsync.tenant.${tenant.name}` };
}

/** Has the tenant in it, since one cluster can be several tenants. */
export function finalizerOf(tenant: string): string {
  return `${tenant}.vcsync.io/copy`;
}

export interface NameMapperOptions {
  readonly tenant: string;
  readonly on: 'host' | 'virtual';
  /** The full name of the copies' resource. */
  readonly resource: string;
  /** For copies on the host that have no namespace, that of the tenant. */
  readonly home?: string | undefined;
  readonly purpose?: string | undefined;
  /** The one namespace of all the copies, where they have one. */
  readonly namespace?: string | undefined;
  readonly nameOf: (source: ObjectName) => string;
  /** Whether a name has a hash, and so is unlikely to be taken. */
  readonly isHashed: boolean;
  /** Whether a source of this name could be one of these. */
  readonly covers: (source: ObjectName) => boolean;
}

/** Where one tenant's objects of one kind go, and how a copy tells whose it is. */
export class NameMapper {
  private readonly label: string;

  constructor(readonly options: NameMapperOptions) {
    this.label = options.on === 'host' ? TENANT_LABEL : IMPORTED_LABEL;
  }

  /** Selects every copy, and perhaps some objects that only look like one. */
  get copySelector(): string {
    const { tenant, purpose } = this.options;
    return `${this.label}=${tenant},${purpose ? `${PURPOSE_LABEL}=${purpose}` : `!${PURPOSE_LABEL}`}`;
  }

  /** The same for every tenant. */
  get familySelector(): string {
    return this.label;
  }

  copyOf(source: ObjectName): ObjectName {
    return { namespace: this.options.namespace, name: this.options.nameOf(source) };
  }

  marks({ metadata: { namespace, name, uid = '' } }: KubeObject): { labels: StringMap; annotations: StringMap } {
    const { tenant, purpose, on, resource, home } = this.options;
    const origin: StringMap = namespace ? { [NAMESPACE_MARK]: namespace } : {};
    return {
      labels: { [this.label]: tenant, ...(on === 'host' && origin), ...(purpose && { [PURPOSE_LABEL]: purpose }) },
      annotations: {
        [NAME_MARK]: name,
        ...origin,
        [UID_MARK]: uid,
        [RESOURCE_MARK]: resource,
        ...(home && { [HOME_MARK]: home }),
      },
    };
  }

  /** The source of one of this tenant's copies. Undefined unless the marks agree with the object's own name. */
  sourceOf(copy: KubeObject): ObjectName | undefined {
    const { labels, annotations } = copy.metadata;
    const name = textAt(annotations, NAME_MARK);
    const namespace = textAt(annotations, NAMESPACE_MARK) ?? '';
    if (textAt(labels, this.label) !== this.options.tenant || !name || `${name}${namespace}`.includes('/'))
      return undefined;
    if ((textAt(annotations, RESOURCE_MARK) ?? this.options.resource) !== this.options.resource) return undefined;
    const source = namespace === '' ? { name } : { namespace, name };
    return this.options.covers(source) && this.options.nameOf(source) === plainNameOf(copy) ? source : undefined;
  }

  /** The host namespace that a copy was made for, where that is not ours: another config may use this tenant's name. */
  otherHomeOf({ metadata }: KubeObject): string | undefined {
    const marked = textAt(metadata.annotations, HOME_MARK);
    return marked === this.options.home ? undefined : marked;
  }

  ownerOf(live: KubeObject, source: ObjectName, uid: string | undefined): Owner {
    const tenant = textAt(live.metadata.labels, this.label);
    if (tenant !== undefined && tenant !== this.options.tenant) return { is: 'foreign', owner: 'another tenant' };
    const marked = this.sourceOf(live);
    if (!marked) return { is: 'unmarked' };
    if (marked.namespace !== source.namespace || marked.name !== source.name) {
      return { is: 'foreign', owner: `the namespace ${marked.namespace ?? ''}` };
    }
    const markedUid = textAt(live.metadata.annotations, UID_MARK);
    return { is: uid === undefined || !markedUid || markedUid === uid ? 'ours' : 'outlived' };
  }
}
