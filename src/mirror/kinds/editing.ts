import { BlockList, isIP } from 'node:net';
import { matchesGlob } from '../../converge/replace/rules.js';
import { mapValuesAt, parsePath, type FieldPath } from '../../json/path.js';
import { at, isObject, numberAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject, Resource } from '../../kube/object.js';
import { Untranslatable } from '../untranslatable.js';
import type { Refer, SyncContext } from '../sync-context.js';
import type { Write } from '../write.js';

// The small edits that translations are made of.

/** A copy with each object at the path changed, or removed where `change` gives `undefined`. */
export function editAt<T extends JsonObject>(
  object: T,
  path: string,
  change: (found: JsonObject) => Json | undefined,
): T {
  return mapValuesAt(object, parsePath(path), (found) => (isObject(found) ? change(found) : found));
}

export function renameAt<T extends JsonObject>(
  object: T,
  path: FieldPath,
  rename: (name: string) => string | undefined,
): T {
  return mapValuesAt(object, path, (name) => (typeof name === 'string' && name !== '' ? rename(name) : name));
}

export function without<T extends JsonObject>(object: T, paths: readonly FieldPath[]): T {
  return paths.reduce((rest, path) => mapValuesAt(rest, path, () => undefined), object);
}

/** `references` for fields that hold the name of an object in the same namespace. */
export function namesAt(fields: Readonly<Record<string, Resource>>): (source: KubeObject, refer: Refer) => KubeObject {
  const paths = Object.entries(fields).map(([path, resource]) => [parsePath(path), resource] as const);
  return (source, refer) =>
    paths.reduce(
      (object, [path, resource]) =>
        renameAt(object, path, (name) => refer(resource, { namespace: source.metadata.namespace, name }).name),
      source,
    );
}

export function isListed(globs: readonly string[], name: string): boolean {
  return globs.some((glob) => matchesGlob(glob, name));
}

export function isInRanges(ranges: readonly string[], address: string): boolean {
  const familyOf = (text: string): 'ipv4' | 'ipv6' => (isIP(text) === 6 ? 'ipv6' : 'ipv4');
  const list = new BlockList();
  for (const [start = '', length] of ranges.map((range) => range.split('/'))) {
    list.addSubnet(start, Number(length ?? (isIP(start) === 6 ? 128 : 32)), familyOf(start));
  }
  return isIP(address) !== 0 && list.check(address, familyOf(address));
}

type ClassKey = 'storageClasses' | 'ingressClasses' | 'runtimeClasses' | 'priorityClasses' | 'gatewayClasses';

/** The host's name for a class: the tenant's own mirrored one, or a host class that is imported or allowed. */
export function findClass(
  context: SyncContext,
  resource: Resource,
  allowed: ClassKey,
  name: string,
): string | undefined {
  if (context.cache.counterpart(resource, { name })?.source) return context.refer(resource, { name }).name;
  return context.cache.isImported(resource, name) || isListed(context.tenant.isolation.allow[allowed], name)
    ? name
    : undefined;
}

export function requireClass(
  context: SyncContext,
  resource: Resource,
  allowed: ClassKey,
  field: string,
  name: string,
): string {
  const found = findClass(context, resource, allowed, name);
  if (found !== undefined) return found;
  throw new Untranslatable(
    field,
    `the ${resource.kind} "${name}" is not mirrored, not imported from the host, and not in isolation.allow.${allowed}`,
  );
}

/** Rewrites each `observedGeneration` in the status of `from` in terms of the generations of `to`. */
export function withGenerationsOf(to: KubeObject, status: Json | undefined, from: KubeObject): Json | undefined {
  const { generation } = to.metadata;
  const restate = (value: Json): Json => {
    if (Array.isArray(value)) return value.map(restate);
    if (!isObject(value)) return value;
    const inner = Object.fromEntries(Object.entries(value).map(([key, child]) => [key, child && restate(child)]));
    const observed = numberAt(value, 'observedGeneration');
    if (observed === undefined) return inner;
    // Any generation of `from` before its current one becomes the generation of `to` before its current one.
    const isCurrent = observed >= (from.metadata.generation ?? 0);
    return { ...inner, observedGeneration: generation && (isCurrent ? generation : generation - 1 || undefined) };
  };
  return status && restate(status);
}

/** Makes each write the fallback for those before it. */
export function inOrderOfPreference(writes: readonly Write[]): Write[] {
  return writes.map((write, index) => ({ ...write, fallbackFor: writes.slice(0, index).map(({ label }) => label) }));
}

export function statusWrite(on: Write['on'], object: KubeObject, status: Json | undefined): Write {
  return { on, label: 'its status', do: 'update', object, next: { ...object, status }, subresource: 'status' };
}

/** Gives a source the status of its copy. */
export function copyStatus(
  source: KubeObject,
  copy: KubeObject,
  edit: (status: Json | undefined, source: KubeObject) => Json | undefined = (status) => status,
): Write {
  return statusWrite('source', source, edit(withGenerationsOf(source, at(copy, 'status'), copy), source));
}
