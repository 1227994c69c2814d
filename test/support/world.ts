import { randomBytes } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import type { Api } from './api.js';
import { HostPermissions } from './permissions.js';
import { spawnVcsync, vcsync } from './program.js';
import { startProxy } from './proxy.js';

export { useClusters } from './clusters.js';

export const uniqueName = (stem: string): string => `${stem}-${randomBytes(4).toString('hex')}`;

export type Tenant = Awaited<ReturnType<typeof newTenant>>;

/**
 * A tenant that shares its clusters with other tests and sees none of their objects. Its name is also that of its user,
 * of its namespace on both sides, and of the label value that its `toHost` selects.
 *
 * On the host, each of its commands has only the permissions that `vcsync rbac` prints for the config at that moment.
 * A test that needs more calls `useHostAdmin`.
 */
export async function newTenant(world: { host: Api; virtual: Api; sandbox: Sandbox }, name = uniqueName('t')) {
  const { host, virtual, sandbox } = world;
  const kubeconfigOf = async ({ plane }: Api) => plane.kubeconfigFor(name, { groups: ['system:masters'] });
  await Promise.all([host.createNamespace(name), virtual.createNamespace(name)]);
  const hostAdmin = await kubeconfigOf(host);
  const hostUser = await host.plane.kubeconfigFor(name);
  /** The kubeconfigs of the host's user that carry no permission of their own. */
  const restricted = new Set([hostUser]);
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
    host: { kubeconfig: hostUser },
    tenants: [entry],
  };
  const textOf = (value: object) => JSON.stringify(value, undefined, 2);
  const write = (text: string) => sandbox.addFile(`${uniqueName(name)}.json`, text);
  const asAdmin = () => ({ ...config, host: { ...config.host, kubeconfig: hostAdmin } });
  const permissions = new HostPermissions(host, name, write);
  const grantedFile = async () => {
    const file = write(textOf(config));
    if (restricted.has(config.host?.kubeconfig)) await permissions.grantPrinted(textOf(asAdmin()));
    return file;
  };
  const source = async (object: any, metadata: any) =>
    virtual.create({
      ...object,
      metadata: { ...metadata, ...object.metadata, labels: { case: name, ...object.metadata?.labels } },
    });
  const seen = { host: 0, virtual: 0 };

  const tenant = {
    name,
    config,
    entry,
    selector,
    /** Writes the config to a new file, and grants the permissions that `vcsync rbac` prints for it. */
    grantedFile,
    /** Writes the config to a new file for a command that an administrator of the host runs. */
    file: () => write(textOf(config.host?.kubeconfig === hostUser ? asAdmin() : config)),
    /** From here on, the tenant's commands have every permission on the host. */
    useHostAdmin: () => void (config.host.kubeconfig = hostAdmin),
    /** Leads the tenant's later commands to one cluster through a proxy, which is closed when the test ends. */
    proxy: async (side: 'host' | 'virtual') => {
      const isRestricted = side === 'host' && restricted.has(config.host.kubeconfig);
      const groups = isRestricted ? [] : ['system:masters'];
      const proxy = await startProxy({ host, virtual }[side].plane, { user: name, groups });
      onTestFinished(async () => proxy.close());
      if (isRestricted) restricted.add(proxy.kubeconfig);
      (side === 'host' ? config.host : entry).kubeconfig = proxy.kubeconfig;
      return proxy;
    },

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

    command: async (command: string, ...args: string[]) => vcsync([command, '-c', await grantedFile(), ...args]),
    /** Runs `sync -o json`, and checks its exit status. */
    sync: async (status = 0, ...args: string[]) => {
      const result = await tenant.command('sync', '-o', 'json', ...args);
      expect(result.status, result.stderr + result.stdout).toBe(status);
      return result.json;
    },
    /** Starts `run`. `caughtUp` resolves when it has been over everything that it found. */
    start: async () => {
      const process = spawnVcsync(['run', '-c', await grantedFile()]);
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
