import type { TenantConfig } from '../../config/schema.js';
import type { Resource } from '../../kube/object.js';

const SHORT_NAMES: Readonly<Record<string, string>> = {
  configmaps: 'cm',
  endpoints: 'ep',
  events: 'ev',
  ingresses: 'ing',
  networkpolicies: 'netpol',
  nodes: 'no',
  persistentvolumeclaims: 'pvc',
  persistentvolumes: 'pv',
  poddisruptionbudgets: 'pdb',
  pods: 'po',
  priorityclasses: 'pc',
  serviceaccounts: 'sa',
  services: 'svc',
  storageclasses: 'sc',
};

/** Returns every spelling of a built-in resource that kubectl accepts, in lower case. The usual one comes first. */
export function spellingsOf({ group, version, plural, kind }: Resource): string[] {
  const qualifiers =
    group === '' ? ['', '.', `.${version}`, `.${version}.`] : ['', `.${group}`, `.${version}.${group}`];
  const names = [plural, kind.toLowerCase(), SHORT_NAMES[plural] ?? plural];
  return qualifiers.flatMap((qualifier) => names.map((name) => name + qualifier));
}

export function findKindBySpelling<Kind extends { readonly resource: Resource }>(
  kinds: readonly Kind[],
  spelling: string,
): Kind | undefined {
  return kinds.find(({ resource }) => spellingsOf(resource).includes(spelling.toLowerCase()));
}

/** Returns the key of `toHost` or `fromHost` that names a built-in resource, in whichever spelling the config uses. */
export function listedKeyOf(section: object, resource: Resource): string | undefined {
  return Object.keys(section).find((key) => spellingsOf(resource).includes(key.toLowerCase()));
}

/** The path of a resource in a tenant's config, in the spelling that the config uses. It need not be listed there. */
export function configPathOf(
  tenant: Pick<TenantConfig, 'toHost' | 'fromHost'>,
  section: 'toHost' | 'fromHost',
  resource: Resource,
): string {
  const key = listedKeyOf(tenant[section], resource) ?? resource.plural;
  return key.includes('.') ? `${section}["${key}"]` : `${section}.${key}`;
}
