// What several scenarios ask about an object of the tenant and its copy.
import { differs, sourceUidOf } from '../books.js';
import type { World } from './scenario.js';

export const inRed = (kind: string, name: string) => ({ apiVersion: 'v1', kind, metadata: { namespace: 'red', name } });

/** The copies on the host, in any namespace, of the tenant's objects of this name. */
export const copiesOf = async ({ host }: World, resource: string, name: string) =>
  (await host.list(resource)).filter(({ metadata }) => metadata.annotations?.['vcsync.io/name'] === name);

export const copyOf = async (world: World, resource: string, name: string) =>
  (await copiesOf(world, resource, name))[0];

/** The tenant has no object of these resources, or the host has no copy. */
export async function checkNone(world: World, side: 'host' | 'virtual', resources: readonly string[]) {
  const lists = await Promise.all(resources.map(async (resource) => world[side].list(resource)));
  const left = lists.flat().filter((object) => side === 'virtual' || sourceUidOf(object));
  return [
    ...differs(
      `what is left in ${side}`,
      left.map(({ kind, metadata }) => `${kind} ${metadata.name}`),
      [],
    ),
  ];
}

/** The settings of a tenant that mirrors Pods, and the ConfigMaps and Secrets that they use. */
export const POD_SETTINGS = { apiAddress: '10.96.0.2:443', toHost: { pods: {}, configmaps: {}, secrets: {} } };

/** It needs no DNS Service, and no token unless `spec` says so. */
export const podOf = (name: string, spec: object = {}) => ({
  ...inRed('Pod', name),
  spec: {
    containers: [{ name: 'app', image: 'app:1' }],
    dnsPolicy: 'Default',
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    ...spec,
  },
});

export const hasPhase = (source: object, phase: string) => async (world: World) =>
  (await world.virtual.read(source))?.status.phase === phase;
