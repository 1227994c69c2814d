import { recordNamesOf } from '../../commands/bundle-record.js';
import { EXIT } from '../../runtime/exit-status.js';
import { hostRbac, type Grantee } from '../../commands/rbac.js';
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
  for (const { tenant, syncSpecs } of setup.tenants) {
    const hasLease = setup.config.leaderElection !== false;
    const objects = hostRbac(tenant, await syncSpecs(), recordNamesOf(tenant), hasLease, grantee);
    io.stdout.write(objects.map((object) => `---\n${formatYaml(object)}`).join(''));
  }
  return EXIT.done;
}
