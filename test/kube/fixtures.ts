import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, onTestFinished } from 'vitest';
import type { Cluster } from '../../src/kube/client/cluster.js';
import { connect, type ClusterConnectOptions } from '../../src/kube/client/connect.js';
import type { KubeObject, Resource } from '../../src/kube/object.js';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { useClusters, type ClusterSpec } from '../support/clusters.js';
import { startProxy, type FaultProxy } from '../support/proxy.js';

export function core(kind: string, namespaced = true): Resource {
  return { group: '', version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced };
}

export const configMaps = core('ConfigMap');

export function configMap(namespace: string, name: string, rest: any = {}): KubeObject {
  return { apiVersion: 'v1', kind: 'ConfigMap', ...rest, metadata: { namespace, name, ...rest.metadata } };
}

export interface Bench {
  sandbox: Sandbox;
  plane: ControlPlane;
  /** Straight to the server. */
  admin: Cluster;
  /** Healed and with an empty log at the start of each test. */
  proxy: FaultProxy;
}

/** One real API server for the tests of a file. */
export function useBench(spec: ClusterSpec = {}): Bench {
  const world = useClusters({ host: spec });
  const bench = {} as Bench;
  beforeAll(async () => {
    const { plane, cluster } = world.host;
    Object.assign(bench, { sandbox: world.sandbox, plane, admin: cluster, proxy: await startProxy(plane) });
  });
  afterEach(() => {
    bench.proxy.heal();
    bench.proxy.clearRequests();
  });
  afterAll(async () => bench.proxy.close());
  return bench;
}

/** A cluster that is closed when the test ends. It sees no environment but the one given. */
export async function open(
  kubeconfig: string | undefined,
  options: Partial<ClusterConnectOptions> = {},
): Promise<Cluster> {
  const cluster = await connect({ label: 'the host', kubeconfig, env: {}, ...options });
  onTestFinished(() => cluster.close());
  return cluster;
}

export async function newNamespace(admin: Cluster): Promise<string> {
  const name = `test-${randomUUID().slice(0, 8)}`;
  await admin.create(core('Namespace', false), { apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  return name;
}

/** A folder that goes when the test ends. `write` takes text, bytes or JSON, and returns the path. */
export function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'vcsync-kube-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const write = (name: string, content: unknown, mode?: number) => {
    const raw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(directory, name), raw ? content : JSON.stringify(content), { mode });
    return join(directory, name);
  };
  return { directory, write };
}

/** A kubeconfig whose one context is `main`. */
export function kubeconfigOf(cluster: object, user: object = {}, context: object = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'main',
    clusters: [{ name: 'cluster', cluster }],
    users: [{ name: 'user', user }],
    contexts: [{ name: 'main', context: { cluster: 'cluster', user: 'user', ...context } }],
  };
}

export async function failureOf(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    () => Promise.reject(new Error('it succeeded')),
    (error: unknown) => error,
  );
}
