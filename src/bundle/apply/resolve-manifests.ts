import { findSchemaViolations, type SchemaViolation } from '../../compare/schema-violations.js';
import { shapeFromCrd, UNKNOWN_KIND, type Shape } from '../../compare/shape.js';
import { formatPosition } from '../../yaml/input-error.js';
import { closestMatch } from '../../config/closest-match.js';
import { colonAdvice, HIDDEN_KEY, redactedPath } from '../../yaml/redacted-key.js';
import { SECRETS } from '../../converge/record/store.js';
import { CRDS, type ClusterClient } from '../../converge/cluster-client.js';
import { targetKey } from '../../converge/target.js';
import { EVERY, valuesAt } from '../../json/path.js';
import { at, listAt, textAt, withValueAt } from '../../json/value.js';
import { UnknownResourceError } from '../../kube/discovery/discovery.js';
import {
  apiVersionOf,
  groupOf,
  keyOf,
  resourceName,
  type KubeObject,
  type ObjectName,
  type Resource,
} from '../../kube/object.js';
import type { InputProblemCollector } from '../manifest/input-problems.js';
import type { Manifest } from '../manifest/manifests.js';
import { recordNameOf, type BundleId } from '../ownership-marks.js';
import { isSecret } from '../manifest/secret-keys.js';
import { timeSlicer } from '../manifest/time-slice.js';

/** A manifest that has passed validation, with its resource and namespace resolved. */
export interface ResolvedManifest extends Manifest {
  /** Its key in the record. The key does not depend on the API version or on the file. */
  readonly key: string;
  readonly resource: Resource;
  readonly name: ObjectName;
  /** The schema that it was validated against. If the bundle has the CRD of its kind, the schema comes from there. */
  readonly shape: Shape;
}

export interface ResolveOptions {
  readonly client: ClusterClient;
  readonly id: BundleId;
  /** The namespace for manifests that have none. It defaults to the namespace of `id`. */
  readonly namespace?: string;
  /** Whether an unknown field is an error, or is dropped with a warning. */
  readonly validate: 'strict' | 'warn';
  /** The CRDs that will exist when the manifests are applied. They default to those among the manifests. */
  readonly crds?: readonly KubeObject[];
}

/** Validation stops after the object that brings the number of errors to this limit. */
const MAX_ERRORS = 1000;

type ResolvedKind = Pick<ResolvedManifest, 'resource' | 'shape'>;

export function isCrd({ apiVersion, kind }: KubeObject): boolean {
  return kind === CRDS.kind && groupOf(apiVersion) === CRDS.group;
}

export function crdKeyOf(resource: Resource): string {
  return targetKey(CRDS, { name: resourceName(resource) });
}

export function describeObject(kind: string, name: ObjectName): string {
  return `${kind} ${keyOf(name)}`;
}

/** Returns the resource and schema of the object's kind, or an error message if the kind is unknown. */
async function kindOf(
  { apiVersion, kind }: KubeObject,
  crds: readonly KubeObject[],
  client: ClusterClient,
): Promise<ResolvedKind | string> {
  const group = groupOf(apiVersion);
  const ofGroup = crds.filter((crd) => textAt(crd, 'spec', 'group') === group);
  const kinds = ofGroup.map((crd) => textAt(crd, 'spec', 'names', 'kind') ?? '');
  const crd = ofGroup[kinds.indexOf(kind)];
  if (crd) return kindFromCrd(crd, { group, version: apiVersion.slice(group.length + 1), kind });
  try {
    const resource = await client.discovery.kind(apiVersion, kind);
    return { resource, shape: await client.shapeOf(resource) };
  } catch (error) {
    if (!(error instanceof UnknownResourceError)) throw error;
    const suggestion = closestMatch(kind, kinds);
    if (suggestion !== undefined) return `no CRD defines the kind ${kind} in ${group}; did you mean "${suggestion}"?`;
    const elsewhere = await client.discovery.resource(kind).catch(() => undefined);
    return elsewhere?.kind === kind
      ? `${client.cluster.label} does not serve the kind ${kind} in ${apiVersion}; did you mean ${apiVersionOf(elsewhere)}?`
      : error.message;
  }
}

function kindFromCrd(crd: KubeObject, of: Pick<Resource, 'group' | 'version' | 'kind'>): ResolvedKind | string {
  const served = listAt(crd, 'spec', 'versions')
    .filter((version) => at(version, 'served') === true)
    .map((version) => textAt(version, 'name'));
  if (!served.includes(of.version))
    return `the CRD ${crd.metadata.name} serves ${served.join(', ') || 'no version'}, not ${of.version}`;
  const plural = textAt(crd, 'spec', 'names', 'plural') ?? '';
  if (resourceName({ ...of, plural }) !== crd.metadata.name)
    return `its CRD ${crd.metadata.name} must be named after its spec.names.plural and spec.group`;
  const resource = { ...of, plural, namespaced: textAt(crd, 'spec', 'scope') !== 'Cluster' };
  return { resource, shape: shapeFromCrd(crd, of.version) ?? UNKNOWN_KIND };
}

function withNamespace(
  { object, positionOf }: Manifest,
  { resource, shape }: ResolvedKind,
  fallback: string,
): ResolvedManifest {
  const namespace = resource.namespaced ? textAt(object, 'metadata', 'namespace') || fallback : undefined;
  const name = { namespace, name: object.metadata.name };
  const key = targetKey(resource, name);
  return { key, resource, name, shape, positionOf, object: withValueAt(object, ['metadata', 'namespace'], namespace) };
}

/** In a Secret, an unknown key is shown only if it looks like a field name. Another key may be a secret value. */
function describeFieldError({ object }: ResolvedManifest, { is, path, complaint }: SchemaViolation): string {
  if (is !== 'unknown') return `${redactedPath(path)} ${complaint}`;
  if (!isSecret(object)) return `${redactedPath(path)} ${complaint}${colonAdvice(path)}`;
  const key = String(path.at(-1));
  const hasValue = valuesAt(
    object,
    path.map((step) => (typeof step === 'number' ? EVERY : step)),
  ).some((value) => value !== null);
  const looksLikeField = /^[\w.-]+$/.test(key) && (hasValue || complaint.includes(';'));
  const shown = looksLikeField ? path : [...path.slice(0, -1), HIDDEN_KEY];
  return `${redactedPath(shown)} ${complaint}${colonAdvice(path)}`;
}

function checkFields(
  manifest: ResolvedManifest,
  validate: ResolveOptions['validate'],
  inputProblems: InputProblemCollector,
): void {
  const fieldErrors = findSchemaViolations(manifest.object, manifest.shape);
  for (const fieldError of validate === 'strict' ? fieldErrors.slice(0, MAX_ERRORS) : fieldErrors) {
    const { is, path } = fieldError;
    const message = `${describeObject(manifest.resource.kind, manifest.name)}: ${describeFieldError(manifest, fieldError)}`;
    const problem = { position: manifest.positionOf(path), message };
    if (is === 'unknown' && validate === 'warn') inputProblems.warn(problem);
    else inputProblems.addError(problem);
  }
}

/** Resolves and validates each manifest, with reads only. Errors and warnings go to `inputProblems`. */
export async function resolveManifests(
  parsedManifests: readonly Manifest[],
  { client, id, namespace = id.namespace, validate, crds: givenCrds }: ResolveOptions,
  inputProblems: InputProblemCollector,
): Promise<ResolvedManifest[]> {
  const crds = givenCrds ?? parsedManifests.map(({ object }) => object).filter(isCrd);
  const kindKey = ({ object }: Manifest): string => `${object.apiVersion} ${object.kind}`;
  const samples = new Map(parsedManifests.map((parsed) => [kindKey(parsed), parsed.object]));
  const kinds = new Map(
    await Promise.all([...samples].map(async ([key, object]) => [key, await kindOf(object, crds, client)] as const)),
  );
  const manifests = new Map<string, ResolvedManifest>();
  const maxErrors = inputProblems.errors.length + MAX_ERRORS;
  const yieldToEventLoop = timeSlicer();
  for (const parsed of parsedManifests) {
    await yieldToEventLoop();
    if (inputProblems.errors.length >= maxErrors) break;
    if (parsed.sizeError) {
      inputProblems.addError(parsed.sizeError);
      continue;
    }
    const kind = kinds.get(kindKey(parsed)) ?? '';
    if (typeof kind === 'string') {
      inputProblems.addError({ position: parsed.positionOf(['kind']), message: kind });
      continue;
    }
    const manifest = withNamespace(parsed, kind, namespace);
    checkFields(manifest, validate, inputProblems);
    const reject = (complaint: string): void =>
      inputProblems.addError({
        position: manifest.positionOf(['metadata', 'name']),
        message: `${describeObject(manifest.resource.kind, manifest.name)} ${complaint}`,
      });
    const duplicate = manifests.get(manifest.key);
    if (duplicate) reject(`is also at ${formatPosition(duplicate.positionOf(['metadata', 'name']))}; keep one`);
    else if (manifest.key === targetKey(SECRETS, recordNameOf(id))) reject("is this bundle's own record; leave it out");
    else manifests.set(manifest.key, manifest);
  }
  return [...manifests.values()];
}
