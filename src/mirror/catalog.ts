import type { MirroredKind } from './kind.js';
import { configMaps, secrets } from './kinds/config-data.js';
import { storageClasses } from './kinds/storage-classes.js';

export const MIRRORED_KINDS: readonly MirroredKind[] = [configMaps, secrets, storageClasses];

export const PRESETS: Readonly<Record<'none' | 'workloads', readonly MirroredKind[]>> = {
  none: [],
  workloads: [configMaps, secrets],
};

/** Every way that kubectl takes a resource, in lower case. The usual one comes first. */
export function spellingsOf({ resource, shortNames = [] }: MirroredKind): string[] {
  const { group, version, plural, kind } = resource;
  const qualifiers =
    group === '' ? ['', '.', `.${version}`, `.${version}.`] : ['', `.${group}`, `.${version}.${group}`];
  return qualifiers.flatMap((qualifier) => [plural, kind.toLowerCase(), ...shortNames].map((name) => name + qualifier));
}
