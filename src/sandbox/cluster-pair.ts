import { readFile } from 'node:fs/promises';
import type { ControlPlane } from './control-plane.js';
import { SandboxError } from './errors.js';
import { request } from './request.js';
import { type Sandbox, type SandboxOptions, startSandbox } from './sandbox.js';

/** The name of the tenant, of its cluster and of its host namespace. */
export const TENANT = 'team-a';

/** The user in the config file's kubeconfigs. `writes(SYNCER_USER)` gives the syncer's writes and no one else's. */
export const SYNCER_USER = 'vcsync';

/** A host and one virtual cluster, ready to be synced. `sandbox.stop()` ends it all. */
export interface ClusterPair {
  readonly sandbox: Sandbox;
  readonly host: ControlPlane;
  readonly virtual: ControlPlane;
  /** The path of the config file. */
  readonly config: string;
}

/** A config that mirrors only StorageClasses. It ends inside `toHost`, so more kinds can be appended. */
export const STORAGE_CLASS_CONFIG = `apiVersion: vcsync.io/v1alpha1
kind: Config
host:
  kubeconfig: ${SYNCER_USER}.host.kubeconfig
tenants:
  - name: ${TENANT}
    kubeconfig: ${SYNCER_USER}.${TENANT}.kubeconfig
    hostNamespace: ${TENANT}
    preset: none
    toHost:
      storageclasses: { naming: keep }
`;

const CONFIG = `${STORAGE_CLASS_CONFIG}      configmaps: { all: true }
      secrets: { all: true }
`;

export async function startClusterPair(
  options: SandboxOptions & { controllerManager?: boolean },
): Promise<ClusterPair> {
  const { controllerManager } = options;
  const sandbox = await startSandbox(options);
  try {
    const config = sandbox.addFile('vcsync.yaml', CONFIG);
    const [host, virtual] = await Promise.all([
      sandbox.addCluster({ name: 'host', controllerManager }),
      sandbox.addCluster({ name: TENANT, controllerManager }),
    ]);
    await createNamespace(host, TENANT);
    for (const cluster of [host, virtual]) {
      const kubeconfig = await cluster.kubeconfigFor(SYNCER_USER, { groups: ['system:masters'] });
      sandbox.addFile(`${SYNCER_USER}.${cluster.name}.kubeconfig`, await readFile(kubeconfig, 'utf8'));
    }
    return { sandbox, host, virtual, config };
  } catch (error) {
    await sandbox.stop();
    throw error;
  }
}

async function createNamespace(cluster: ControlPlane, name: string): Promise<void> {
  const admin = await cluster.credentialsFor('admin', ['system:masters']);
  const { status, text } = await request({ url: cluster.url, caPem: cluster.caPem, ...admin }, '/api/v1/namespaces', {
    body: { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
  });
  if (status !== 201) throw new SandboxError(`${cluster.name} refused to create namespace ${name}: ${text}`);
}
