// A reference with `direction: fromHost` names an object that an operator on the host creates. That object is the
// original, and the object with the reference is its referrer.
import type { Problem } from '../../converge/record/record.js';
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
export interface ImportRequest {
  readonly name: ObjectName;
  readonly nameOnHost: ObjectName;
  /** The object at that name, whether or not it may be imported. The cache has only some of its metadata. */
  readonly onHost: KubeObject | undefined;
  readonly referrers: readonly Referrer[];
  /** What blocks the import, according to the record. Only the cache reader sets it. */
  readonly problem?: Problem | undefined;
}

export function operatorImportId(resource: Resource): string {
  return `fromHost:${resourceName(resource)}:${OPERATOR_PURPOSE}`;
}

/**
 * Fills in an omitted name with the referrer's own. The operator would otherwise use the name of the referrer's copy,
 * which can differ from the translated name of the original.
 */
export function withDefaultName(
  referrer: KubeObject,
  { path, defaultsToOwnName }: Pick<FromHostReference, 'path' | 'defaultsToOwnName'>,
): KubeObject {
  if (!defaultsToOwnName || valuesAt(referrer, path).some(Boolean)) return referrer;
  const keys = path.filter((step) => typeof step === 'string');
  return withValueAt(referrer, keys, referrer.metadata.name);
}

/** Returns the names that a referrer has in one reference's field, whether or not they are valid. */
export function namesWrittenIn(source: KubeObject, reference: FromHostReference): ObjectName[] {
  const { path, namespaceKey } = reference;
  return valuesAt(withDefaultName(source, reference), path.slice(0, -1)).flatMap((parent) => {
    const given = isObject(parent) ? textAt(parent, namespaceKey) : undefined;
    const namespace = [given, source.metadata.namespace].find(Boolean);
    return valuesAt(parent, path.slice(-1)).flatMap((name) =>
      typeof name === 'string' && name !== '' ? [{ namespace, name }] : [],
    );
  });
}

/** Returns the names that a referrer asks for through one reference. A referrer with an invalid name is refused. */
export function namesAskedFor(source: KubeObject, reference: FromHostReference): ObjectName[] {
  return namesWrittenIn(source, reference).filter((name) => nameProblem(name) === undefined);
}

/** Says why no object can have this name, if none can. A CRD need not validate the field. */
export function nameProblem({ namespace = '', name }: ObjectName): string | undefined {
  if (!/^[a-z0-9][-a-z0-9]{0,62}$/.test(namespace))
    return 'the namespace of this reference is missing or invalid; use at most 63 lowercase letters, digits and dashes';
  return /^[a-z0-9][-a-z0-9.]{0,252}$/.test(name)
    ? undefined
    : 'the name is invalid; use at most 253 lowercase letters, digits, dashes and dots';
}
