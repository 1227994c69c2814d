import { stringify } from 'yaml';
import { recordNamesOf } from '../app/bundle-record.js';
import { EXIT } from '../app/exit-status.js';
import { hostRbac, type Grantee } from '../app/rbac.js';
import { checkConfig } from '../app/setup.js';
import { nameOfKey } from '../kube/object.js';
import { setupOptionsOf, type Io } from './io.js';

export async function rbacCommand(
  options: { config: string; tenant?: string; user?: string; serviceAccount: string },
  io: Io,
): Promise<number> {
  const setup = await checkConfig(options.config, setupOptionsOf(io, options));
  const grantee: Grantee =
    options.user === undefined
      ? { kind: 'ServiceAccount', ...nameOfKey(options.serviceAccount) }
      : { kind: 'User', name: options.user };
  for (const { tenant, routes } of setup.tenants) {
    const hasLease = setup.config.leaderElection !== false;
    const objects = hostRbac(tenant, await routes(), recordNamesOf(tenant), hasLease, grantee);
    // Under YAML 1.1, which kubectl reads, a name such as `no` is quoted.
    io.stdout.write(
      objects
        .map((object) => `---\n${stringify(object, { schema: 'yaml-1.1', aliasDuplicateObjects: false })}`)
        .join(''),
    );
  }
  return EXIT.done;
}
