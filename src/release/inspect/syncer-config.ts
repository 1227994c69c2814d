// A release's config is data from the cluster. Whoever can edit it must not make a command read a file or run a program
// on the caller's machine, so everything in it that names one is removed here.
import { validateConfig, type LoadedFile } from '../../config/load.js';
import type { Config, TenantConfig } from '../../config/schema.js';
import { InputError } from '../../yaml/input-error.js';
import type { Release } from '../release.js';
import type { ConfigSecret } from './config-secret.js';

export interface SyncerConfig {
  readonly loaded: LoadedFile<Config>;
  /** The bundles whose source only the syncer can read, each with the reason. Their source in `loaded` is empty. */
  readonly skippedBundles: ReadonlyMap<string, string>;
}

const NO_KUBECONFIG = { kubeconfig: undefined, context: undefined };

function withoutFiles({ gateway, bundles, ...tenant }: TenantConfig): TenantConfig {
  return {
    ...tenant,
    ...NO_KUBECONFIG,
    host: undefined,
    gateway: gateway && { ...gateway, certificate: '', key: '', ca: '' },
    bundles: bundles.map((bundle) => ({ ...bundle, source: { inline: bundle.source.inline ?? [] } })),
  };
}

/** Throws an `InputError` if the config is not valid, or is not one that the chart writes. */
export function syncerConfigOf({ namespace }: Release, { document }: ConfigSecret): SyncerConfig {
  const config = validateConfig(document);
  const { positionOf } = document;
  if (config.tenants.some(({ hostNamespace }) => hostNamespace !== namespace)) {
    const message = `hostNamespace is not the release's namespace, ${namespace}; upgrade the release to write its config again`;
    throw new InputError([{ position: positionOf(['tenants', 0, 'hostNamespace']), message }]);
  }
  const skipped = config.tenants
    .flatMap(({ bundles }) => bundles)
    .filter(({ source }) => source.inline === undefined)
    .map(({ name, source: { git, chart } }) => {
      const key = git ? 'git' : chart ? 'chart' : 'path';
      return [name, `its ${key} source is read only in the syncer's Pod`] as const;
    });
  const value = { ...config, host: { ...config.host, ...NO_KUBECONFIG }, tenants: config.tenants.map(withoutFiles) };
  return { loaded: { value, positionOf }, skippedBundles: new Map(skipped) };
}
