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
