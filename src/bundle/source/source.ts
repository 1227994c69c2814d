import type { BundleConfig } from '../../config/bundle-schema.js';
import type { SourceContext } from './command.js';
import type { BundleSource } from './bundle-source.js';
import { chartSource } from './chart/chart.js';
import { gitSource } from './git/git.js';
import { folderSource, inlineSource } from './local.js';

export { discoverCapabilities } from './render/capabilities.js';
export type { BundleSource, SourceContent } from './bundle-source.js';
export { SourceError } from './errors.js';

/** Creates the source without reading it. The caller parses the manifests and checks that there are some. */
export function openSource(bundle: BundleConfig, context: SourceContext): BundleSource {
  const { git, chart, path, inline = [] } = bundle.source;
  if (chart) return chartSource(chart, bundle, context);
  if (git) return gitSource(git, bundle, context);
  return path === undefined ? inlineSource(inline) : folderSource(path, bundle, context);
}
