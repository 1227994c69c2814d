import { join } from 'node:path';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { SourceFile } from '../files.js';
import type { SourceContext } from './command.js';
import { renderChart } from './helm.js';
import { buildKustomization } from './kustomize.js';
import type { Tree } from './tree.js';

/** The manifests at one place in a tree, rendered if the bundle says so. */
export async function render(
  tree: Tree,
  entry: string,
  bundle: BundleConfig,
  context: SourceContext,
): Promise<SourceFile[]> {
  const { helm, kustomize } = bundle.source;
  if (helm) return renderChart(tree, entry, { ...bundle, helm }, context);
  if (!kustomize) return tree.read(entry, 'manifests');
  const overlay = kustomize === true ? '.' : (kustomize.path ?? '.');
  return buildKustomization(tree, join(entry, overlay), bundle.timeout.ms, context);
}
