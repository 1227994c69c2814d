import { join } from 'node:path';
import type { BundleConfig } from '../../../config/bundle-schema.js';
import type { HelmCapabilities } from '../../../converge/record/runs.js';
import type { SourceFile } from '../../manifest/files.js';
import type { SourceContext } from '../command.js';
import { SourceError } from '../errors.js';
import { renderChart } from './helm.js';
import { buildKustomization } from './kustomize.js';
import { totalBytesOf, type SourceTree } from '../tree.js';

const MAX_MANIFESTS_MIB = 32;

async function readManifestFiles(tree: SourceTree, entry: string): Promise<SourceFile[]> {
  const files = await tree.list(entry, { of: 'manifests' });
  if (totalBytesOf(files) > MAX_MANIFESTS_MIB * 2 ** 20)
    throw new SourceError(`the manifests are larger than ${MAX_MANIFESTS_MIB} MiB; split the bundle`);
  return tree.read(files);
}

/** Returns the manifests at one path of a tree. They are rendered if the bundle uses Helm or kustomize. */
export async function render(
  tree: SourceTree,
  entry: string,
  bundle: BundleConfig,
  context: SourceContext,
  capabilities: HelmCapabilities | undefined,
): Promise<SourceFile[]> {
  const { helm, kustomize } = bundle.source;
  if (helm) return renderChart(tree, entry, { ...bundle, helm }, context, capabilities);
  if (!kustomize) return readManifestFiles(tree, entry);
  const overlay = kustomize === true ? '.' : (kustomize.path ?? '.');
  return buildKustomization(tree, join(entry, overlay), bundle.timeout.ms, context);
}
