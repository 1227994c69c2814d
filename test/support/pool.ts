// The API servers that one test worker keeps from file to file. The sandbox's cleanup process ends them with it.
import { vi, expect } from 'vitest';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import type { EtcdBackup } from '../../src/sandbox/etcd.js';
import { findPrograms, type KubernetesVersion } from '../../src/sandbox/programs.js';
import { startSandbox, type Sandbox } from '../../src/sandbox/sandbox.js';
import { apiOf, type Api } from './api.js';

/** No test depends on API Priority and Fairness, which costs a tenth of a server's CPU time. */
export const TEST_FLAGS = ['--enable-priority-and-fairness=false'];

export const programsOf = async (version: KubernetesVersion = '1.34') =>
  findPrograms({ env: process.env, version, controllerManager: true });

interface PooledServer {
  readonly plane: ControlPlane;
  /** What the server had in etcd, and the API groups that it served, when it was new. */
  readonly pristine: { readonly backup: EtcdBackup; readonly groups: string[] };
}

export interface Loan {
  readonly plane: ControlPlane;
  /** Removes all that the borrower stored. A server for which that fails is not lent again. */
  giveBack(): Promise<void>;
}

const WAIT = { timeout: 60_000, interval: 20 };
const idle: PooledServer[] = [];
let sandbox: Promise<Sandbox> | undefined;
let startedCount = 0;

/** This worker's etcd and folder. */
export async function workerSandbox(): Promise<Sandbox> {
  return (sandbox ??= programsOf().then(async (programs) => startSandbox({ programs })));
}

/** An API server with nothing but its built-in objects. */
export async function borrowServer(): Promise<Loan> {
  const server = idle.shift() ?? (await startServer());
  return {
    plane: server.plane,
    async giveBack() {
      await reset(server);
      idle.push(server);
    },
  };
}

async function startServer(): Promise<PooledServer> {
  const name = `pooled-${++startedCount}`;
  const plane = await (await workerSandbox()).addCluster({ name, flags: TEST_FLAGS });
  return withApi(plane, async (api) => {
    // The server may create this Service after it has become ready.
    await vi.waitUntil(async () => api.get('services', 'default', 'kubernetes'), WAIT);
    return { plane, pristine: { backup: await plane.backUp(), groups: await groupsOf(api) } };
  });
}

async function reset({ plane, pristine }: PooledServer): Promise<void> {
  await plane.start();
  await plane.resetTo(pristine.backup);
  // The server learns from its own watches that the CRDs have gone.
  await withApi(plane, async (api) =>
    vi.waitFor(async () => expect(await groupsOf(api)).toEqual(pristine.groups), WAIT),
  );
}

async function groupsOf({ cluster }: Api): Promise<string[]> {
  const { groups }: any = await cluster.request({ method: 'GET', path: '/apis' });
  return groups.map(({ name }: any) => name).sort();
}

async function withApi<T>(plane: ControlPlane, use: (api: Api) => Promise<T>): Promise<T> {
  const api = await apiOf(plane);
  return use(api).finally(() => api.cluster.close());
}
