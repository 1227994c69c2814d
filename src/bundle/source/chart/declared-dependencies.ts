import { join, relative } from 'node:path';
import { withoutTrailingSlash } from '../../../config/chart-schema.js';
import { listAt, own, textAt, type Json } from '../../../json/value.js';
import { InputError } from '../../../yaml/input-error.js';
import { SourceError } from '../errors.js';
import { parseSmallYaml, readSmallYaml } from '../render/small-yaml.js';
import type { SourceTree, TreeEntry } from '../tree.js';
import { readArchive } from './archive.js';

/** An entry of `dependencies` in `Chart.yaml` or `Chart.lock`. */
export interface Dependency {
  readonly name: string;
  readonly version: string;
  readonly repository: string;
}

export interface MissingDependency extends Dependency {
  /** Its version in the lock file. `unlisted` means that there is a lock file, which lacks this dependency. */
  readonly lock: { readonly version: string } | 'unlisted' | 'noFile';
}

export function versionOf(entry: Json | undefined): string {
  const version = own(entry, 'version');
  return typeof version === 'string' || typeof version === 'number' ? String(version).trim() : '';
}

function dependenciesIn(document: Json | undefined): Dependency[] {
  return listAt(document, 'dependencies').map((entry) => ({
    name: textAt(entry, 'name') ?? '',
    version: versionOf(entry),
    repository: withoutTrailingSlash(textAt(entry, 'repository') ?? ''),
  }));
}

/** Reads the first of these files that a chart's folder has. */
export async function readChartFile(tree: SourceTree, chart: TreeEntry, ...names: string[]): Promise<Json | undefined> {
  for (const name of names) {
    const file = await tree.find(join(chart.realPath, name));
    if (file?.type === 'file') return (await readSmallYaml(tree, file))[0] ?? {};
  }
  return undefined;
}

/** The names of the charts in `charts/`. Like Helm, this reads each name from `Chart.yaml`, not from the file name. */
async function vendoredNames(tree: SourceTree, chart: TreeEntry, files: readonly TreeEntry[]): Promise<Set<string>> {
  const names = new Set<string>();
  for (const file of files) {
    const path = relative(tree.nameOf(chart.realPath), file.name);
    if (!/^charts\/[^_./][^/]*(?:\.tgz|\/Chart\.yaml)$/.test(path)) continue;
    const packed = path.endsWith('.tgz') ? await readArchive(file.realPath, file.name, []) : undefined;
    const bytes = packed?.get('Chart.yaml');
    const [metadata] = bytes ? parseSmallYaml({ name: file.name, bytes }) : await readSmallYaml(tree, file);
    names.add(textAt(metadata, 'name') ?? '');
  }
  return names;
}

/**
 * Lists the dependencies that a chart declares with a repository, and that its `charts/` folder lacks. The chart's
 * `files` must be checked out.
 */
export async function missingDependencies(
  tree: SourceTree,
  chart: TreeEntry,
  files: readonly TreeEntry[],
): Promise<MissingDependency[]> {
  if (chart.type !== 'folder') return [];
  let declared: Dependency[];
  let vendored: Set<string>;
  try {
    // A chart of `apiVersion: v1` has the files named `requirements`.
    declared = dependenciesIn(await readChartFile(tree, chart, 'requirements.yaml', 'Chart.yaml'));
    vendored = declared.length > 0 ? await vendoredNames(tree, chart, files) : new Set();
  } catch (error) {
    // Helm reads the same files next. It reports a broken one, and refuses a chart that lacks a dependency.
    if (error instanceof InputError || error instanceof SourceError) return [];
    throw error;
  }
  const missing = declared.filter(({ name, repository }) => repository !== '' && !vendored.has(name));
  const lockFile = missing.length > 0 ? await readChartFile(tree, chart, 'Chart.lock', 'requirements.lock') : undefined;
  const locked = dependenciesIn(lockFile);
  return missing.map((dependency) => {
    // A chart may depend on two versions of another one. The lock file lists them in the same order.
    const isSame = ({ name, repository }: Dependency): boolean =>
      name === dependency.name && repository === dependency.repository;
    const entry = locked.filter(isSame)[declared.filter(isSame).indexOf(dependency)];
    return { ...dependency, lock: entry ?? (lockFile === undefined ? 'noFile' : 'unlisted') };
  });
}
