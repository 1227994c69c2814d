import { readFileSync } from 'node:fs';
import { vi } from 'vitest';
import { parse } from 'yaml';
import type { Api } from '../support/api.js';
import type { newTenant } from '../support/world.js';
import { newWorkloads } from '../workloads/fixtures.js';

const GROUPS: Record<string, string> = {
  Certificate: 'cert-manager.io',
  ExternalSecret: 'external-secrets.io',
  ServiceMonitor: 'monitoring.coreos.com',
  PodMonitor: 'monitoring.coreos.com',
};

export const exampleValues = (name: string): any =>
  parse(readFileSync(`config/examples/operators/${name}.yaml`, 'utf8'));

/** Installs a CRD with no schema for each kind that the examples mirror. */
export async function installCrds(api: Api) {
  const crds = Object.entries(GROUPS).map(async ([kind, group]) => {
    const plural = `${kind.toLowerCase()}s`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const crd = await api.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [{ name: 'v1', served: true, storage: true, subresources: { status: {} }, schema }],
      },
    });
    await vi.waitFor(async () => api.list(crd.metadata.name), { timeout: 30_000 });
  });
  await Promise.all(crds);
}

/** A tenant with the `toHost` of one example. */
export async function newOperatorTenant(world: Parameters<typeof newTenant>[0], example: string, naming?: 'keep') {
  const tenant = await newWorkloads(world);
  const { name, entry, selector } = tenant;
  for (const [resource, options] of Object.entries<any>(exampleValues(example).tenant.toHost))
    entry.toHost[resource] = { ...options, selector, naming };
  entry.toHost.secrets = { naming };
  return Object.assign(tenant, {
    custom: async (kind: string, id: string, spec: any, metadata: any = {}) =>
      tenant.make({ apiVersion: `${GROUPS[kind]}/v1`, kind, metadata: { name: id, ...metadata }, spec }),
    /** What an operator, or the platform team, would create on the host. */
    hostSecret: async (id: string, metadata: any = {}, rest: any = {}) =>
      world.host.create({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: id, namespace: name, ...metadata },
        stringData: { key: 'first-value' },
        ...rest,
      }),
    imported: async (id: string) => world.virtual.get('secrets', name, id),
    valueOf: async (id: string) => {
      const value = (await world.virtual.get('secrets', name, id))?.data?.key;
      return value && atob(value);
    },
  });
}

export const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: any) => [{ apiVersion, kind, name, uid }];
