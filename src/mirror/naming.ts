import { nameHash, plainNameOf, suffixed } from '../converge/names.js';
import type { Claim } from '../converge/target.js';
import { textAt } from '../json/value.js';
import type { KubeObject, ObjectName, Resource, StringMap } from '../kube/object.js';

// Names and marks are a stored format: every later release must find the copies that this one made.

export const TENANT_LABEL = 'vcsync.io/tenant';
export const NAME_MARK = 'vcsync.io/name';
export const NAMESPACE_MARK = 'vcsync.io/namespace';
export const UID_MARK = 'vcsync.io/uid';

/** Short enough for any kind, and for a label's value. */
const MAX_NAME_LENGTH = 63;

export function translatedName(tenant: string, { namespace = '', name }: ObjectName): string {
  const stem = [name, namespace, tenant].filter((part) => part !== '').join('-');
  return suffixed(stem, nameHash(JSON.stringify([tenant, namespace, name])), MAX_NAME_LENGTH);
}

export function recordName(tenant: string): string {
  return `vcsync.tenant.${tenant}`;
}

/** Where one tenant's objects of one kind go, and how a copy tells whose it is. */
export class Naming {
  constructor(
    private readonly tenant: string,
    private readonly hostNamespace: string,
    private readonly resource: Resource,
    readonly mode: 'translate' | 'keep',
  ) {}

  /** Selects every copy, and perhaps some objects that only look like one. */
  get copySelector(): string {
    return `${TENANT_LABEL}=${this.tenant}`;
  }

  get copyNamespace(): string | undefined {
    return this.resource.namespaced ? this.hostNamespace : undefined;
  }

  copyOf(source: ObjectName): ObjectName {
    return {
      namespace: this.copyNamespace,
      name: this.mode === 'keep' ? source.name : translatedName(this.tenant, source),
    };
  }

  marks({ metadata: { namespace, name, uid = '' } }: KubeObject): { labels: StringMap; annotations: StringMap } {
    return {
      labels: { [TENANT_LABEL]: this.tenant },
      annotations: { [NAME_MARK]: name, ...(namespace ? { [NAMESPACE_MARK]: namespace } : {}), [UID_MARK]: uid },
    };
  }

  /** The source of one of this tenant's copies. Undefined unless the marks agree with the object's own name. */
  sourceOf(copy: KubeObject): ObjectName | undefined {
    const { labels, annotations } = copy.metadata;
    const name = textAt(annotations, NAME_MARK);
    const namespace = textAt(annotations, NAMESPACE_MARK) ?? '';
    if (textAt(labels, TENANT_LABEL) !== this.tenant || !name || `${name}${namespace}`.includes('/')) return undefined;
    if ((namespace !== '') !== this.resource.namespaced) return undefined;
    const source = namespace === '' ? { name } : { namespace, name };
    return this.copyOf(source).name === plainNameOf(copy) ? source : undefined;
  }

  claim(live: KubeObject, source: ObjectName, uid: string | undefined): Claim {
    const tenant = textAt(live.metadata.labels, TENANT_LABEL);
    if (tenant !== undefined && tenant !== this.tenant) return { is: 'foreign', owner: 'another tenant' };
    const marked = this.sourceOf(live);
    if (!marked) return { is: 'unmarked' };
    if (marked.namespace !== source.namespace || marked.name !== source.name) {
      return { is: 'foreign', owner: `this tenant's namespace ${marked.namespace ?? ''}` };
    }
    const markedUid = textAt(live.metadata.annotations, UID_MARK);
    return { is: uid === undefined || !markedUid || markedUid === uid ? 'ours' : 'outlived' };
  }
}
