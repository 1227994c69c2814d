import type { BundleConfig } from '../../config/bundle-schema.js';
import type { SourceContext } from './command.js';
import type { BundleSource } from './bundle-source.js';
import { gitSource } from './git/git.js';
import { folderSource, inlineSource } from './local.js';

export { discoverCapabilities } from './render/capabilities.js';
export type { BundleSource, SourceSnapshot } from './bundle-source.js';
export { SourceError } from './errors.js';

/** Reads nothing yet. Whether the manifests parse, and whether there are any, is for the caller to judge. */
export function openSource(bundle: BundleConfig, context: SourceContext): BundleSource {
  const { git, path, inline = [] } = bundle.source;
  if (git) return gitSource(git, bundle, context);
  return path === undefined ? inlineSource(inline) : folderSource(path, bundle, context);
}
