import { startResticServer } from '../support/restic-server.js';
import { kubectlFor, run } from './programs.js';

export type RepositoryServer = Awaited<ReturnType<typeof startRepositoryServer>>;

/**
 * Starts a repository server on the test node's own address, which its Pods can reach. It works only in the node's
 * network namespace, where `npm run test:node` runs the tests. The caller stops it.
 */
export async function startRepositoryServer(flags: string[] = []) {
  const [node] = await kubectlFor('default').list('nodes');
  const { address } = node.status.addresses.find(({ type }: { type: string }) => type === 'InternalIP');
  const server = await startResticServer(address, flags);
  return {
    ...server,
    /** Creates or replaces a repository Secret, and returns its name. `variables` replace those that would work. */
    async createSecret(namespace: string, name = 'repository', variables: Record<string, string> = {}) {
      const stringData = { ...server.variables(), ...variables };
      const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData };
      await run(kubectlFor(namespace).command('apply', '--server-side', '-f', '-'), JSON.stringify(secret));
      return name;
    },
  };
}
