import { EXIT } from '../../runtime/exit-status.js';
import { DERIVED_PARTS } from '../../release/certificates.js';
import { bindCleanupRole, unbindCleanupRole } from '../../release/cleanup-access.js';
import { Release } from '../../release/release.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { SECRETS } from '../../converge/record/store.js';
import type { ObjectName, Resource } from '../../kube/object.js';
import { PERSISTENT_VOLUME_CLAIMS } from '../../mirror/resources.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import { setupOptionsOf, type Io } from '../io.js';
import { teardownCommand } from './teardown.js';

const DEPLOYMENTS: Resource = {
  group: 'apps',
  version: 'v1',
  kind: 'Deployment',
  plural: 'deployments',
  namespaced: true,
};

function leftoversOf(release: Release, withData: boolean): [Resource, ObjectName][] {
  const derived = DERIVED_PARTS.map((part): [Resource, ObjectName] => [SECRETS, release.nameOf(part)]);
  if (!withData) return derived;
  const claim = { namespace: release.namespace, name: `data-${release.nameOf('control-plane').name}-0` };
  return [...derived, [PERSISTENT_VOLUME_CLAIMS, claim], [SECRETS, release.nameOf('authority')]];
}

/** The chart runs this as a hook after `helm uninstall`. */
export async function cleanupCommand(
  options: { config: string; tenant: string; deleteData?: boolean },
  [name = '']: string[],
  io: Io,
): Promise<number> {
  const { config, deleteData = false } = options;
  const { tenants } = await checkConfig(config, setupOptionsOf(io, options));
  for (const { tenant, host } of tenants) {
    const { cluster } = (await host()).client;
    const release = new Release(cluster, tenant.hostNamespace, name);
    // `helm template` prints hooks too, so this hook may have been applied as an ordinary Job of a running release.
    const syncer = await cluster.get(DEPLOYMENTS, release.nameOf('syncer'));
    if (syncer && !syncer.metadata.deletionTimestamp) {
      io.stdout.write(`${name} is still installed, so nothing was deleted.\n`);
      continue;
    }
    await bindCleanupRole(cluster, tenant, release, io.signal);
    await teardownCommand({ config, tenant: tenant.name, hostOnly: true, yes: true, deleteVolumes: deleteData }, io);
    await unbindCleanupRole(cluster, tenant);
    for (const [resource, objectName] of leftoversOf(release, deleteData)) {
      const object = await cluster.get(resource, objectName);
      if (object && release.owns(object)) await deleteIfPresent(cluster, resource, object);
    }
  }
  return EXIT.done;
}
