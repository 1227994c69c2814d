// Checks a name, an address or a class against the lists under `isolation.allow`.
import { BlockList, isIP } from 'node:net';
import { matchesGlob } from '../../converge/replace/rules.js';
import type { Resource } from '../../kube/object.js';
import { Untranslatable } from '../untranslatable.js';
import type { SyncContext } from '../sync-context.js';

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

/**
 * Returns the host's name for a class. The class must be mirrored from the tenant, imported from the host, or allowed.
 */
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
