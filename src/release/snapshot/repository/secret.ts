// Reads the repository Secret, and refuses one that the tenant could read.
import type { TenantConfig } from '../../../config/schema.js';
import { SECRETS } from '../../../converge/record/store.js';
import { selectorText } from '../../../kinds/label-selector.js';
import { keyOf, type KubeObject } from '../../../kube/object.js';
import { selects } from '../../../kube/selector.js';
import { TENANT_LABEL } from '../../../mirror/mapping/names.js';
import { mappingsOf } from '../../../mirror/mapping/sync-spec.js';
import { filesOf } from '../../release.js';
import type { SnapshotContext } from '../context.js';
import { readTenantConfig } from '../jobs/tenant-config.js';
import { parseSettings, type RepositorySettings } from './settings.js';

/** The options for Secrets, under each spelling that kubectl accepts. */
function optionsForSecrets<Options>(byResource: Readonly<Record<string, Options | false>>): Options[] {
  return Object.entries(byResource).flatMap(([key, options]) =>
    /^secrets?(\.v1)?\.?$/i.test(key) && options !== false ? [options] : [],
  );
}

/** Says how the tenant could get at a Secret in the release's namespace, and what to do about it. */
export function exposureOf(secret: KubeObject, tenant: TenantConfig): string | undefined {
  const { namespace, name, labels } = secret.metadata;
  if (labels?.[TENANT_LABEL] !== undefined)
    return "it is the copy of a tenant's Secret; create a Secret of your own on the host";
  const isImported = optionsForSecrets(tenant.fromHost).some(
    (options) =>
      selects({ labelSelector: selectorText(options.selector) }, secret) &&
      mappingsOf(options).some(({ from }) => from?.namespace === namespace && (from?.name ?? name) === name),
  );
  if (isImported) return 'a mapping in fromHost.secrets imports it; narrow that mapping, and change the credentials';
  if (!tenant.hostNamespaces && optionsForSecrets(tenant.toHost).some(({ naming }) => naming === 'keep'))
    return "with naming: keep in toHost.secrets, the tenant's Pods can mount any Secret in the namespace; use naming: translate, or hostNamespaces";
  return undefined;
}

export async function readRepositorySecret({
  release,
  repositorySecret,
}: SnapshotContext): Promise<RepositorySettings> {
  const name = { namespace: release.namespace, name: repositorySecret };
  const origin = `the Secret ${keyOf(name)}`;
  const secret = await release.host.get(SECRETS, name);
  if (!secret)
    throw new Error(`${origin} does not exist; create it with the keys RESTIC_REPOSITORY and RESTIC_PASSWORD`);
  const exposure = exposureOf(secret, await readTenantConfig(release));
  if (exposure) throw new Error(`the tenant could read ${origin}: ${exposure}`);
  return parseSettings(origin, filesOf(secret));
}
