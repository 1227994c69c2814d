// A reference with `direction: fromHost` names an object that an operator on the host creates. That object is the
// original, and the object with the reference is its referrer.
import { valuesAt, type FieldPath } from '../../json/path.js';
import { isObject, textAt, withValueAt } from '../../json/value.js';
import { resourceName, type KubeObject, type ObjectName, type Resource } from '../../kube/object.js';

/** The value of the purpose label on an import. It is a stored format. */
export const OPERATOR_PURPOSE = 'operator';

export interface FromHostReference {
  readonly path: FieldPath;
  readonly resource: Resource;
  readonly namespaceKey: string;
  readonly ownerAnnotation?: string | undefined;
  readonly defaultsToOwnName?: boolean | undefined;
}

/** What a sync spec needs to import the originals of one resource. */
export interface OperatorImport {
  /** The references to this resource, by the id of the referrers' sync spec. */
  readonly references: ReadonlyMap<string, readonly FromHostReference[]>;
  /** Returns the host's name for the name that the tenant has asked for. */
  readonly originalOf: (name: ObjectName) => ObjectName;
}

/** One of the tenant's objects that names an original. */
export interface Referrer {
  /** Its key in the queue. */
  readonly key: string;
  readonly copy: Pick<KubeObject['metadata'], 'name' | 'uid'> | undefined;
  readonly ownerAnnotation: string | undefined;
}

/** What the caches know about one name that referrers have asked for. */
export interface OperatorObject {
  readonly name: ObjectName;
  readonly nameOnHost: ObjectName;
  /** The object at that name, whether or not it may be imported. The cache has only some of its metadata. */
  readonly onHost: KubeObject | undefined;
  readonly referrers: readonly Referrer[];
}

export function operatorImportId(resource: Resource): string {
  return `fromHost:${resourceName(resource)}:${OPERATOR_PURPOSE}`;
}

/** Fills in an omitted name, because the operator would take the name of the copy, which may be translated otherwise. */
export function withDefaultName(
  referrer: KubeObject,
  { path, defaultsToOwnName }: Pick<FromHostReference, 'path' | 'defaultsToOwnName'>,
): KubeObject {
  if (!defaultsToOwnName || valuesAt(referrer, path).some(Boolean)) return referrer;
  const keys = path.filter((step) => typeof step === 'string');
  return withValueAt(referrer, keys, referrer.metadata.name);
}

/** Returns the names that a referrer asks for through one reference. */
export function namesAskedFor(source: KubeObject, reference: FromHostReference): ObjectName[] {
  const { path, namespaceKey } = reference;
  return valuesAt(withDefaultName(source, reference), path.slice(0, -1)).flatMap((parent) => {
    const given = isObject(parent) ? textAt(parent, namespaceKey) : undefined;
    const namespace = [given, source.metadata.namespace].find(Boolean);
    return valuesAt(parent, path.slice(-1)).flatMap((name) =>
      namespace && typeof name === 'string' && isValid({ namespace, name }) ? [{ namespace, name }] : [],
    );
  });
}

/** A CRD need not validate the field, and no object can have another kind of name. */
function isValid({ namespace = '', name }: ObjectName): boolean {
  return /^[a-z0-9][-a-z0-9]{0,62}$/.test(namespace) && /^[a-z0-9][-a-z0-9.]{0,252}$/.test(name);
}
