// The marks of an import are a stored format: every later release must find the imports that this one made.
import type { Owner } from '../../converge/target.js';
import { textAt } from '../../json/value.js';
import type { KubeObject, ObjectName, Resource } from '../../kube/object.js';
import { MarkingMapper } from '../mapping/marking-mapper.js';
import type { Marks } from '../mapping/name-mapper.js';
import { IMPORTED_AS_MARK, IMPORTED_LABEL, importedAs, PURPOSE_LABEL, UID_MARK } from '../mapping/names.js';
import { OPERATOR_PURPOSE } from './references.js';

/** `v1 KEY`, the referrer that is read live before the import is deleted. */
const REFERRER_MARK = 'vcsync.io/referrer';
const FORMAT = 'v1 ';
/** `ID/NAMESPACE/NAME` or `ID/NAME`. */
const REFERRER_KEY = /^([a-z0-9][-a-z0-9.]*)(?:\/[a-z0-9][-a-z0-9.]*){1,2}$/;

export function referrerMark(key: string): Record<string, string> {
  return { [REFERRER_MARK]: FORMAT + key };
}

export function markedReferrerOf(copy: KubeObject | undefined): string | undefined {
  const mark = textAt(copy?.metadata.annotations, REFERRER_MARK);
  return mark?.startsWith(FORMAT) ? mark.slice(FORMAT.length) : undefined;
}

/**
 * A translated name cannot be mapped back, so the source of an import goes by the name that the tenant has asked for.
 * No mark says which host object is read, so a forged mark obtains nothing.
 */
export class OperatorImportMapper extends MarkingMapper {
  readonly keepsNames = true;
  readonly hasUniqueNames = false;
  readonly copyNamespace = undefined;

  constructor(
    tenant: string,
    resource: Resource,
    /** The ids of the sync specs that have a `fromHost` reference to this resource. */
    private readonly referrerIds: readonly string[],
  ) {
    super(tenant, { on: 'virtual', resource, purpose: OPERATOR_PURPOSE });
  }

  copyOf({ namespace, name }: ObjectName): ObjectName {
    return { namespace, name };
  }

  override sourceOf({ metadata }: KubeObject): ObjectName | undefined {
    const { labels, annotations } = metadata;
    const isImport =
      labels?.[IMPORTED_LABEL] === this.tenant &&
      labels[PURPOSE_LABEL] === OPERATOR_PURPOSE &&
      annotations?.[IMPORTED_AS_MARK] === importedAs(metadata);
    return isImport ? this.copyOf(metadata) : undefined;
  }

  override marks({ metadata }: KubeObject): Marks {
    return {
      labels: { [IMPORTED_LABEL]: this.tenant, [PURPOSE_LABEL]: OPERATOR_PURPOSE },
      annotations: {
        [IMPORTED_AS_MARK]: importedAs(metadata),
        [REFERRER_MARK]: metadata.annotations?.[REFERRER_MARK] ?? '',
        [UID_MARK]: metadata.uid ?? '',
      },
    };
  }

  /** An import without a source is not deleted if its referrer is of a kind that no longer has the reference. */
  override ownerOf(live: KubeObject, source: ObjectName, uid: string | undefined): Owner {
    const owner = super.ownerOf(live, source, uid);
    const id = REFERRER_KEY.exec(markedReferrerOf(live) ?? '')?.[1];
    const isKept = owner.is === 'ours' && uid === undefined && id !== undefined && !this.referrerIds.includes(id);
    return isKept ? { is: 'foreign', owner: `an earlier reference of ${id}` } : owner;
  }

  protected canBeSource(): boolean {
    return true;
  }
}
