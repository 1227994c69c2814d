import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import type { KubernetesVersion } from '../../src/sandbox/programs.js';
import { startSandbox, type Sandbox } from '../../src/sandbox/sandbox.js';
import { apiOf, type Api } from './api.js';
import { borrowServer, programsOf, TEST_FLAGS, workerSandbox } from './pool.js';

/** An empty spec borrows a server from the worker's pool. Any setting starts a server for the file alone. */
export interface ClusterSpec {
  version?: KubernetesVersion;
  controllerManager?: boolean | string[];
  serviceCidr?: string;
  flags?: string[];
  /** For a test that wipes the server, or restores another cluster's backup into it. */
  dedicated?: true;
  /** Gives the server a new etcd too, whose revision starts below that of every other server. */
  ownEtcd?: true;
}

type Cleanup = () => unknown;

/**
 * Real control planes for the tests of one file, by name. They are there from the first test on, and start empty. The
 * sandbox's folder has an administrator's `NAME.kubeconfig` for each.
 */
export function useClusters<Name extends string>(
  specs: Record<Name, ClusterSpec>,
): Record<Name, Api> & { sandbox: Sandbox } {
  const world: any = {};
  const cleanups: Cleanup[] = [];
  beforeAll(async () => {
    world.sandbox = fileSandbox(await workerSandbox(), cleanups);
    await Promise.all(
      Object.entries<ClusterSpec>(specs).map(async ([name, spec]) => {
        const api = (world[name] = await apiOf(await planeFor(name, spec, world.sandbox, cleanups)));
        cleanups.push(() => api.cluster.close());
        world.sandbox.addFile(`${name}.kubeconfig`, readFileSync(api.plane.kubeconfig, 'utf8'));
      }),
    );
  });
  afterAll(async () => {
    const errors: unknown[] = [];
    for (const cleanUp of cleanups.splice(0).reverse())
      await Promise.resolve()
        .then(cleanUp)
        .catch((error: unknown) => errors.push(error));
    if (errors.length > 0) throw errors[0];
  });
  return world;
}

async function planeFor(name: string, spec: ClusterSpec, shared: Sandbox, cleanups: Cleanup[]): Promise<ControlPlane> {
  if (Object.values(spec).every((setting) => setting === undefined)) {
    const loan = await borrowServer();
    cleanups.push(async () => loan.giveBack());
    return loan.plane;
  }
  const { version, controllerManager, serviceCidr, flags = [], ownEtcd } = spec;
  const programs = await programsOf(version);
  const sandbox = ownEtcd ? await startSandbox({ programs }) : shared;
  if (ownEtcd) cleanups.push(async () => sandbox.stop());
  return sandbox.addCluster({ name, programs, controllerManager, serviceCidr, flags: [...TEST_FLAGS, ...flags] });
}

/** The worker's sandbox as one file sees it: the files and clusters that it adds go when its tests end. */
function fileSandbox(shared: Sandbox, cleanups: Cleanup[]): Sandbox {
  const directory = mkdtempSync(join(shared.directory, 'file-'));
  cleanups.push(() => rmSync(directory, { recursive: true, force: true }));
  return {
    ...shared,
    directory,
    addFile(name, content) {
      writeFileSync(join(directory, name), content, { flag: 'wx', mode: 0o600 });
      return join(directory, name);
    },
    async addCluster(options) {
      const plane = await shared.addCluster({ ...options, name: `${options.name}-${randomBytes(4).toString('hex')}` });
      cleanups.push(async () => plane.stop());
      return plane;
    },
    stop: async () => Promise.reject(new Error('useClusters cleans up by itself when the tests end')),
  };
}
