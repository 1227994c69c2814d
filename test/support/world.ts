import { randomBytes } from 'node:crypto';
import { expect } from 'vitest';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import type { Api } from './api.js';
import { spawnVcsync, vcsync } from './program.js';

export { useClusters } from './clusters.js';

export const uniqueName = (stem: string): string => `${stem}-${randomBytes(4).toString('hex')}`;

export type Tenant = Awaited<ReturnType<typeof newTenant>>;

/**
 * A tenant that shares its clusters with other tests and sees none of their objects. Its name is also that of its user,
 * of its namespace on both sides, and of the label value that its `toHost` selects.
 */
export async function newTenant({ host, virtual, sandbox }: { host: Api; virtual: Api; sandbox: Sandbox }) {
  const name = uniqueName('t');
  const kubeconfigOf = async ({ plane }: Api) => plane.kubeconfigFor(name, { groups: ['system:masters'] });
  await Promise.all([host.createNamespace(name), virtual.createNamespace(name)]);
  const selector = { matchLabels: { case: name } };
  const entry: any = {
    name,
    kubeconfig: await kubeconfigOf(virtual),
    hostNamespace: name,
    preset: 'none',
    toHost: { configmaps: { selector }, secrets: { selector }, storageclasses: { selector } },
  };
  /** Tests edit this, and `entry`, before they run a command. */
  const config: any = {
    apiVersion: 'vcsync.io/v1alpha1',
    kind: 'Config',
    listen: '127.0.0.1:0',
    host: { kubeconfig: await kubeconfigOf(host) },
    tenants: [entry],
  };
  const file = () => sandbox.addFile(`${uniqueName(name)}.json`, JSON.stringify(config, undefined, 2));
  const source = async (object: any, metadata: any) =>
    virtual.create({
      ...object,
      metadata: { ...metadata, ...object.metadata, labels: { case: name, ...object.metadata?.labels } },
    });
  const seen = { host: 0, virtual: 0 };

  const tenant = {
    ...{ name, config, entry, selector, file },
    configMap: async (id: string, rest: any = {}) =>
      source({ apiVersion: 'v1', kind: 'ConfigMap', ...rest }, { name: id, namespace: name }),
    secret: async (id: string, rest: any = {}) =>
      source({ apiVersion: 'v1', kind: 'Secret', ...rest }, { name: id, namespace: name }),
    /** Classes have no namespace, so the tenant's name is added to `id`. */
    storageClass: async (id: string, rest: any = {}) =>
      source(
        { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', provisioner: 'efs.csi.aws.com', ...rest },
        { name: `${id}-${name}` },
      ),

    copies: async (resource: string) => host.list(resource, undefined, `vcsync.io/tenant=${name}`),
    /** Found by its marks, as a user would find it. */
    copyOf: async ({ kind, metadata }: any) =>
      (await tenant.copies(kind)).find(
        ({ metadata: { annotations } }) =>
          annotations['vcsync.io/name'] === metadata.name && annotations['vcsync.io/namespace'] === metadata.namespace,
      ),
    awaitCopy: async (object: any) => {
      await expect.poll(async () => tenant.copyOf(object)).toBeDefined();
      return tenant.copyOf(object);
    },

    command: async (command: string, ...args: string[]) => vcsync([command, '-c', file(), ...args]),
    /** Runs `sync -o json`, and checks its exit status. */
    sync: async (status = 0, ...args: string[]) => {
      const result = await tenant.command('sync', '-o', 'json', ...args);
      expect(result.status, result.stderr + result.stdout).toBe(status);
      return result.json;
    },
    /** Starts `run`. `caughtUp` resolves when it has been over everything that it found. */
    start: async () => {
      const process = spawnVcsync(['run', '-c', file()]);
      const count = (message: string) => process.logs().filter(({ msg }) => msg === message).length;
      await expect.poll(() => count('started')).toBe(1);
      const caughtUp = async () => expect.poll(() => count('caught up')).toBeGreaterThanOrEqual(config.tenants.length);
      return { ...process, caughtUp };
    },
    run: async () => {
      const process = await tenant.start();
      await process.caughtUp();
      return process;
    },
    /** The syncer's writes since the last call, by the servers' own audit logs. */
    writes: async () => {
      const [onHost, onVirtual] = await Promise.all([host.writes(name), virtual.writes(name)]);
      const fresh = { host: onHost.slice(seen.host), virtual: onVirtual.slice(seen.virtual) };
      Object.assign(seen, { host: onHost.length, virtual: onVirtual.length });
      return fresh;
    },
    /** Checks that another start sends nothing at all. */
    expectQuietRestart: async (status = 0) => {
      await tenant.writes();
      await tenant.sync(status);
      expect(await tenant.writes()).toEqual(NO_WRITES);
    },
  };
  return tenant;
}

export const NO_WRITES = { host: [], virtual: [] };
