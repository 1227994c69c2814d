// The marks are a stored format: every later release must find the copies that this one made.
import { plainNameOf } from '../../converge/names.js';
import type { Owner } from '../../converge/target.js';
import { textAt, type Json, type JsonObject } from '../../json/value.js';
import { resourceName, type KubeObject, type ObjectName, type Resource, type StringMap } from '../../kube/object.js';
import type { Marks, NameMapper, SelectedNamespaces, Side } from './name-mapper.js';
import {
  IMPORTED_LABEL,
  NAME_MARK,
  NAMESPACE_MARK,
  nameTranslator,
  PURPOSE_LABEL,
  TENANT_LABEL,
  UID_MARK,
} from './names.js';
import { namespaceLabels, selectorInSharedNamespace } from './selectors.js';

/**
 * Names the copy's own resource, because an operator may pass a copy's name and marks on to a child of another kind.
 */
export const RESOURCE_MARK = 'vcsync.io/resource';
/** Names the tenant's host namespace on a cluster-scoped copy. */
export const HOST_NAMESPACE_MARK = 'vcsync.io/host-namespace';

/** What the marks of all of a mapper's copies have in common. */
interface CommonMarks {
  readonly on: Side;
  readonly resource: Resource;
  readonly hostNamespace?: string | undefined;
  readonly purpose?: string | undefined;
}

/**
 * The base of every `NameMapper`. It writes the marks on a copy and decides ownership from them, so an implementation
 * only has to say where a copy goes. Its selectors go by the marks alone, so they hold in any host namespace.
 */
export abstract class MarkingMapper implements NameMapper {
  abstract readonly copyNamespace: string | undefined;
  abstract readonly keepsNames: boolean;
  abstract readonly hasUniqueNames: boolean;
  protected readonly translatedName: (source: ObjectName) => string;
  /** The label whose value is the tenant's name. */
  private readonly ownerLabel: string;
  private readonly resourceName: string;

  constructor(
    readonly tenant: string,
    private readonly common: CommonMarks,
  ) {
    this.translatedName = nameTranslator(tenant, common.purpose);
    this.ownerLabel = common.on === 'host' ? TENANT_LABEL : IMPORTED_LABEL;
    this.resourceName = resourceName(common.resource);
  }

  get copySelector(): string {
    const { purpose } = this.common;
    return `${this.ownerLabel}=${this.tenant},${purpose ? `${PURPOSE_LABEL}=${purpose}` : `!${PURPOSE_LABEL}`}`;
  }

  get allTenantsSelector(): string {
    return this.ownerLabel;
  }

  get namespaceSelector(): JsonObject | undefined {
    return undefined;
  }

  abstract copyOf(source: ObjectName): ObjectName;

  sourceOf(copy: KubeObject): ObjectName | undefined {
    const { labels, annotations } = copy.metadata;
    const name = textAt(annotations, NAME_MARK);
    const namespace = textAt(annotations, NAMESPACE_MARK) ?? '';
    if (textAt(labels, this.ownerLabel) !== this.tenant || !name || `${name}${namespace}`.includes('/'))
      return undefined;
    if ((textAt(annotations, RESOURCE_MARK) ?? this.resourceName) !== this.resourceName) return undefined;
    const source = namespace === '' ? { name } : { namespace, name };
    return this.canBeSource(source) && this.copyOf(source).name === plainNameOf(copy) ? source : undefined;
  }

  translateSelector(selector: Json | undefined, namespaces: SelectedNamespaces): JsonObject {
    return selectorInSharedNamespace(selector, namespaces, { [this.ownerLabel]: this.tenant });
  }

  translateLabelMap(labels: Json, namespace: string): Json {
    return this.translateSelector({ matchLabels: labels }, { names: [namespace] }).matchLabels ?? {};
  }

  translateNamespaceLabels(labels: StringMap | undefined): StringMap {
    return namespaceLabels(labels);
  }

  marks({ metadata: { namespace, name, uid = '' } }: KubeObject): Marks {
    const { purpose, on, hostNamespace } = this.common;
    const sourceNamespace: StringMap = namespace ? { [NAMESPACE_MARK]: namespace } : {};
    return {
      labels: {
        [this.ownerLabel]: this.tenant,
        ...(on === 'host' && sourceNamespace),
        ...(purpose && { [PURPOSE_LABEL]: purpose }),
      },
      annotations: {
        [NAME_MARK]: name,
        ...sourceNamespace,
        [UID_MARK]: uid,
        [RESOURCE_MARK]: this.resourceName,
        ...(hostNamespace && { [HOST_NAMESPACE_MARK]: hostNamespace }),
      },
    };
  }

  ownerOf(live: KubeObject, source: ObjectName, uid: string | undefined): Owner {
    const tenant = textAt(live.metadata.labels, this.ownerLabel);
    if (tenant !== undefined && tenant !== this.tenant) return { is: 'foreign', owner: 'another tenant' };
    const marked = this.sourceOf(live);
    if (!marked) return { is: 'unmarked' };
    if (marked.namespace !== source.namespace || marked.name !== source.name) {
      return { is: 'foreign', owner: `the namespace ${marked.namespace ?? ''}` };
    }
    const markedUid = textAt(live.metadata.annotations, UID_MARK);
    return { is: uid === undefined || !markedUid || markedUid === uid ? 'ours' : 'stale' };
  }

  otherHostNamespaceOf({ metadata }: KubeObject): string | undefined {
    const marked = textAt(metadata.annotations, HOST_NAMESPACE_MARK);
    return marked === this.common.hostNamespace ? undefined : marked;
  }

  /** Whether this mapper is responsible for a source with this namespace and name. */
  protected abstract canBeSource(source: ObjectName): boolean;
}
