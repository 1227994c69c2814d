// The marks are a stored format: every later release must find the imports that this one made.
import { textAt } from '../../../../json/value.js';
import type { KubeObject, ObjectName } from '../../../../kube/object.js';
import { ImportMapper, type ImportMapping } from '../../../mapping/mappers.js';
import { MarkingMapper } from '../../../mapping/marking-mapper.js';
import type { Marks } from '../../../mapping/name-mapper.js';
import { IMPORTED_AS_MARK, IMPORTED_LABEL, importedAs, PURPOSE_LABEL } from '../../../mapping/names.js';
import { ENDPOINT_SLICES, SERVICES } from '../../../resources.js';

const SLICE_PURPOSE = /^(?:ipv4|ipv6|endpoints)-/;

/** Recognizes an imported Service by its name in the tenant's cluster, so that it is kept when its mapping is edited. */
export class ServiceImportMapper extends ImportMapper {
  private readonly byMarks: readonly { readonly mapping: ImportMapping; readonly mapper: ImportMapper }[];

  constructor(
    tenant: string,
    private readonly own: ImportMapping,
    all: readonly ImportMapping[],
  ) {
    super(tenant, SERVICES, own);
    this.byMarks = all.map((mapping) => ({ mapping, mapper: new ImportMapper(tenant, SERVICES, mapping) }));
  }

  override sourceOf(copy: KubeObject): ObjectName | undefined {
    if (copy.metadata.namespace !== this.copyNamespace) return undefined;
    const { namespace, name = copy.metadata.name } = this.own.from ?? {};
    return super.sourceOf(copy) ?? (this.successorOf(copy) === this.own ? { namespace, name } : undefined);
  }

  override marks(source: KubeObject): Marks {
    const { labels, annotations } = super.marks(source);
    return { labels, annotations: { ...annotations, [IMPORTED_AS_MARK]: importedAs(this.copyOf(source.metadata)) } };
  }

  /** Returns the mapping that takes over an import whose own mapping is gone. One that names the import comes first. */
  private successorOf(copy: KubeObject): ImportMapping | undefined {
    const { namespace, name, labels, annotations } = copy.metadata;
    if (textAt(labels, IMPORTED_LABEL) !== this.tenant) return undefined;
    if (textAt(annotations, IMPORTED_AS_MARK) !== importedAs(copy.metadata)) return undefined;
    const candidates = this.byMarks.filter(({ mapper }) => mapper.copyNamespace === namespace);
    if (candidates.some(({ mapper }) => mapper.sourceOf(copy))) return undefined;
    const mappings = candidates.map(({ mapping }) => mapping);
    return (
      mappings.find(({ from, to }) => (to?.name ?? from?.name) === name) ??
      mappings.find(({ from }) => from?.name === undefined)
    );
  }
}

/** Finds the EndpointSlices of mappings that the config no longer has. They have no source, so they are deleted. */
export class UnmappedSliceMapper extends MarkingMapper {
  readonly keepsNames = true;
  readonly hasUniqueNames = false;
  readonly copyNamespace = undefined;

  constructor(
    tenant: string,
    private readonly mappedPurposes: ReadonlySet<string>,
  ) {
    super(tenant, { on: 'virtual', resource: ENDPOINT_SLICES });
  }

  override get copySelector(): string {
    return `${IMPORTED_LABEL}=${this.tenant},${PURPOSE_LABEL}`;
  }

  copyOf({ namespace, name }: ObjectName): ObjectName {
    return { namespace, name };
  }

  override sourceOf({ metadata }: KubeObject): ObjectName | undefined {
    const purpose = textAt(metadata.labels, PURPOSE_LABEL) ?? '';
    const isImported = textAt(metadata.labels, IMPORTED_LABEL) === this.tenant && SLICE_PURPOSE.test(purpose);
    return isImported && !this.mappedPurposes.has(purpose) ? this.copyOf(metadata) : undefined;
  }

  protected canBeSource(): boolean {
    return true;
  }
}
