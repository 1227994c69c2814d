import { EVERY, type FieldPath } from '../json/path.js';
import { at, entries, isObject, listAt, own, textAt, type Json, type JsonObject } from '../json/value.js';
import { zeroMeansAbsent } from '../kinds/zero-values.js';
import { formerNameOf, isDefaultedByServer } from './defaults.js';

/** What the comparison needs to know about a value. It is compiled from the cluster's OpenAPI schema. */
export type Shape = StructShape | MapShape | ListShape | ScalarShape | AnyShape;

interface ShapeTraits {
  /** The server decodes the value into a Go type, which drops empty maps and lists and reads null as the zero value. */
  readonly typed: boolean;
  /** One manager owns the whole value. */
  readonly atomic?: boolean;
  readonly nullable?: boolean;
  readonly default?: Json | undefined;
  /** The server treats this field's empty value as absent. */
  readonly omitsEmpty?: boolean;
  /** The server may default this struct or map, or add entries to it. */
  readonly filledIn?: boolean;
  /** A deprecated name of this field. The server stores the value under both names, and defaults this field from it. */
  readonly formerName?: string | undefined;
  /** A CRD rule says `self == oldSelf`. */
  readonly immutable?: boolean;
}

export interface StructShape extends ShapeTraits {
  readonly type: 'struct';
  readonly fieldNames: readonly string[];
  /** Returns the shape of a field, or undefined if the server would drop that field. */
  field(name: string): Shape | undefined;
}

export interface MapShape extends ShapeTraits {
  readonly type: 'map';
  readonly values: Shape;
}

export interface ListShape extends ShapeTraits {
  readonly type: 'list';
  readonly items: Shape;
  /** The key fields of an item. It is `value` for a set, and undefined for an atomic list. */
  readonly identity: readonly string[] | 'value' | undefined;
}

export interface ScalarShape extends ShapeTraits {
  readonly type: 'scalar';
  readonly format:
    | 'string'
    | 'integer'
    | 'number'
    | 'boolean'
    | 'intOrString'
    | 'bytes'
    | 'time'
    | 'microTime'
    | 'quantity'
    | 'resource';
}

export interface AnyShape extends ShapeTraits {
  readonly type: 'any';
}

/** A value that no schema describes. The server stores it unchanged, even a null. */
export const ANY: AnyShape = { type: 'any', typed: false, nullable: true };

const TEXT: Shape = { type: 'scalar', format: 'string', typed: true };
const FORMAT_OF_TYPE = new Map<string, ScalarShape['format']>([
  ['Quantity', 'quantity'],
  ['IntOrString', 'intOrString'],
  ['Time', 'time'],
  ['MicroTime', 'microTime'],
]);
const BUILT_IN = /^io\.k8s\.(api|apimachinery|apiextensions-apiserver|kube-aggregator)\./;
const IMMUTABLE_RULE = /^\s*(self\s*==\s*oldSelf|oldSelf\s*==\s*self)\s*$/;
const IMMUTABLE_FIELD_RULE = /^\s*(?:self\.(\w+)\s*==\s*oldSelf\.\1|oldSelf\.(\w+)\s*==\s*self\.\2)\s*$/;

function struct(fields: ReadonlyMap<string, Shape>, traits: ShapeTraits): StructShape {
  return { ...traits, type: 'struct', fieldNames: [...fields.keys()], field: (name) => fields.get(name) };
}

/** The metadata fields that an object's author sets. They are the same for every kind. */
const METADATA: StructShape = struct(
  new Map<string, Shape>([
    ['name', { ...TEXT, omitsEmpty: true }],
    ['namespace', { ...TEXT, omitsEmpty: true }],
    ['labels', { type: 'map', values: TEXT, typed: true, omitsEmpty: true }],
    ['annotations', { type: 'map', values: TEXT, typed: true, omitsEmpty: true }],
    ['finalizers', { type: 'list', items: TEXT, identity: 'value', typed: true, omitsEmpty: true }],
    [
      'ownerReferences',
      { type: 'list', items: { ...ANY, atomic: true }, identity: ['uid'], typed: true, omitsEmpty: true },
    ],
  ]),
  { typed: true },
);

interface SchemaScope {
  readonly definitions: JsonObject;
  readonly typed: boolean;
  /** The Go type that is being compiled, with its package and without its version, as in `core.PodSpec`. */
  readonly goType: string;
}

function rulesOf(schema: Json): string[] {
  return listAt(schema, 'x-kubernetes-validations').map((rule) => textAt(rule, 'rule') ?? '');
}

function compile(schema: Json, scope: SchemaScope): Shape {
  const reference = textAt(schema, '$ref') ?? textAt(listAt(schema, 'allOf')[0], '$ref');
  if (reference !== undefined && isObject(schema)) {
    const name = reference.slice(reference.lastIndexOf('/') + 1);
    const { $ref, allOf, ...local } = schema;
    const definition = own(scope.definitions, name);
    const [goPackage = '', , typeName = ''] = name.split('.').slice(-3);
    const format = BUILT_IN.test(name) ? FORMAT_OF_TYPE.get(typeName) : undefined;
    if (format) return { type: 'scalar', format, typed: true };
    return compile(
      { ...(isObject(definition) ? definition : {}), ...local },
      { ...scope, typed: BUILT_IN.test(name), goType: `${goPackage}.${typeName}` },
    );
  }
  const traits: ShapeTraits = {
    typed: scope.typed,
    atomic: textAt(schema, 'x-kubernetes-map-type') === 'atomic',
    nullable: own(schema, 'nullable') === true,
    default: own(schema, 'default'),
    immutable: rulesOf(schema).some((rule) => IMMUTABLE_RULE.test(rule)),
  };
  const type = textAt(schema, 'type');
  if (type === 'object') return compileObject(schema, scope, traits);
  if (type === 'array')
    return {
      ...traits,
      type: 'list',
      items: compile(own(schema, 'items') ?? {}, scope),
      identity: listIdentityOf(schema),
    };
  if (type === 'string' && scope.typed && textAt(schema, 'format') === 'byte')
    return { ...traits, type: 'scalar', format: 'bytes' };
  if (type === 'string' || type === 'integer' || type === 'number' || type === 'boolean')
    return { ...traits, type: 'scalar', format: type };
  return { ...traits, type: 'any' };
}

function listIdentityOf(schema: Json): ListShape['identity'] {
  const listType = textAt(schema, 'x-kubernetes-list-type');
  if (listType === 'set') return 'value';
  const keys = listAt(schema, 'x-kubernetes-list-map-keys').filter((key) => typeof key === 'string');
  if (listType !== undefined) return listType === 'map' && keys.length > 0 ? keys : undefined;
  // If a list declares no type, the server uses its strategic merge patch key.
  if (!textAt(schema, 'x-kubernetes-patch-strategy')?.includes('merge')) return undefined;
  const mergeKey = textAt(schema, 'x-kubernetes-patch-merge-key');
  return mergeKey === undefined ? 'value' : [mergeKey];
}

function compileObject(schema: Json, scope: SchemaScope, traits: ShapeTraits): Shape {
  const extra = own(schema, 'additionalProperties');
  const properties = new Map(entries(own(schema, 'properties')));
  if (properties.size === 0 && isObject(extra)) {
    const values = compile(extra, scope);
    // Quantities in a resource list are rounded to thousandths.
    const isResourceList = values.type === 'scalar' && values.format === 'quantity';
    return { ...traits, type: 'map', values: isResourceList ? { ...values, format: 'resource' } : values };
  }
  const open = extra === true || own(schema, 'x-kubernetes-preserve-unknown-fields') === true;
  if (properties.size === 0 && (open || scope.typed)) return { ...traits, type: 'any' };
  const embedded = own(schema, 'x-kubernetes-embedded-resource') === true;
  const frozen = new Set(rulesOf(schema).flatMap((rule) => IMMUTABLE_FIELD_RULE.exec(rule)?.slice(1) ?? []));
  // Fields are compiled on first use, because a schema can be recursive and most of a Pod's schema is never needed.
  const compiled = new Map<string, Shape>();
  const field = (name: string): Shape | undefined => {
    if (embedded && ['apiVersion', 'kind', 'metadata'].includes(name)) return ANY;
    const property = properties.get(name);
    if (property === undefined) return open ? ANY : undefined;
    const shape = compiled.get(name) ?? compileField(name, property, scope, frozen.has(name));
    compiled.set(name, shape);
    return shape;
  };
  return { ...traits, type: 'struct', fieldNames: [...properties.keys()], field };
}

function compileField(name: string, property: Json, scope: SchemaScope, frozen: boolean): Shape {
  const shape = compile(property, scope);
  if (!scope.typed) return frozen ? { ...shape, immutable: true } : shape;
  if (shape.type === 'any') return shape;
  // OpenAPI gives a non-pointer struct the default `{}`, and a required scalar its zero value as the default.
  const omitsEmpty =
    shape.type === 'scalar'
      ? shape.default === 0 || shape.default === false || zeroMeansAbsent(scope.goType, name, textAt(property, 'type'))
      : shape.type !== 'struct' || shape.default !== undefined;
  return {
    ...shape,
    omitsEmpty,
    filledIn: isDefaultedByServer(scope.goType, name),
    formerName: formerNameOf(scope.goType, name),
  };
}

function asRoot(shape: Shape, keepsStatus: boolean): StructShape {
  const field = (name: string): Shape | undefined => {
    if (name === 'metadata') return METADATA;
    if (name === 'apiVersion' || name === 'kind') return TEXT;
    if (name === 'status' && !keepsStatus) return undefined;
    return shape.type === 'struct' ? shape.field(name) : ANY;
  };
  return { type: 'struct', typed: shape.typed, fieldNames: shape.type === 'struct' ? shape.fieldNames : [], field };
}

/** Compiles the shape of a kind, without its status, from `components.schemas` of an OpenAPI v3 document. */
export function shapeFromOpenApi(
  definitions: JsonObject,
  of: { group: string; version: string; kind: string },
): StructShape | undefined {
  const found = entries(definitions).find(([, definition]) =>
    listAt(definition, 'x-kubernetes-group-version-kind').some(
      (served) =>
        (textAt(served, 'group') ?? '') === of.group &&
        textAt(served, 'version') === of.version &&
        textAt(served, 'kind') === of.kind,
    ),
  );
  return found && asRoot(compile({ $ref: found[0] }, { definitions, typed: false, goType: '' }), false);
}

/** The shape of one version of a custom resource. Without a status subresource, `status` is an ordinary field. */
export function shapeFromCrd(crd: JsonObject, version: string): StructShape | undefined {
  const served = listAt(crd, 'spec', 'versions').find((item) => textAt(item, 'name') === version);
  const schema = at(served, 'schema', 'openAPIV3Schema');
  if (schema === undefined) return undefined;
  return asRoot(
    compile(schema, { definitions: {}, typed: false, goType: '' }),
    at(served, 'subresources', 'status') === undefined,
  );
}

/** The shape to use when the server publishes no schema for a kind. */
export const UNKNOWN_KIND: StructShape = asRoot(ANY, false);

/** The shape of a struct's field or a map's entry. */
export function childOf(shape: Shape, key: string): Shape | undefined {
  if (shape.type === 'struct') return shape.field(key);
  return shape.type === 'map' ? shape.values : ANY;
}

/** Returns the path up to the first field that a CRD declares immutable, or undefined if there is no such field. */
export function immutablePrefix(shape: Shape, path: FieldPath): FieldPath | undefined {
  let current: Shape | undefined = shape;
  for (const [index, step] of path.entries()) {
    if (step === EVERY) current = current.type === 'list' ? current.items : undefined;
    else current = childOf(current, step);
    if (!current) return undefined;
    if (current.immutable) return path.slice(0, index + 1);
  }
  return undefined;
}
