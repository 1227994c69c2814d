import { EXIT } from '../../runtime/exit-status.js';
import { hostGrant, type Grantee } from '../../commands/rbac.js';
import { optionalFeaturesOf } from '../../mirror/optional-features.js';
import { checkConfig } from '../../runtime/setup/setup.js';
import { formatYaml } from '../../yaml/format.js';
import { nameOfKey } from '../../kube/object.js';
import { setupOptionsOf, type Io } from '../io.js';

export async function rbacCommand(
  options: { config: string; tenant?: string; user?: string; serviceAccount: string },
  io: Io,
): Promise<number> {
  const setup = await checkConfig(options.config, setupOptionsOf(io, options));
  const grantee: Grantee =
    options.user === undefined
      ? { kind: 'ServiceAccount', ...nameOfKey(options.serviceAccount) }
      : { kind: 'User', name: options.user };
  for (const { tenant, syncSpecs: findSyncSpecs } of setup.tenants) {
    const hasLease = setup.config.leaderElection !== false;
    const syncSpecs = await findSyncSpecs();
    const objects = hostGrant(
      tenant,
      { syncSpecs, features: optionalFeaturesOf(tenant, syncSpecs), hasLease },
      grantee,
    );
    io.stdout.write(objects.map((object) => `---\n${formatYaml(object)}`).join(''));
  }
  return EXIT.done;
}
