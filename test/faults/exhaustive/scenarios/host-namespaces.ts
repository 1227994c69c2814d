// A namespace of the tenant gets its own on the host, with a copy in it, and is deleted.
import { differs, wasRaced } from '../../books.js';
import { NAMESPACE_PREFIX } from '../../layout.js';
import { tendNamespace } from '../../namespaces.js';
import { copyOf } from '../objects.js';
import { syncer, type Scenario, type World } from '../scenario.js';

const labels = { mirrored: 'yes' };
const green = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'green', labels } };
const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'green', name: 'settings', labels } };

const hostNamespacesOf = async ({ host }: World) =>
  (await host.list('namespaces'))
    .map(({ metadata }) => metadata.name)
    .filter((name) => name.startsWith(NAMESPACE_PREFIX));

export const hostNamespaces: Scenario = {
  name: 'host-namespaces',
  programs: {
    syncer: syncer({
      hostNamespaces: { pattern: `${NAMESPACE_PREFIX}*`, selector: { matchLabels: labels } },
      toHost: { configmaps: { all: true, selector: { matchLabels: labels } } },
    }),
  },
  async tend({ virtual }) {
    const namespace = await virtual.read(green);
    return namespace?.metadata.deletionTimestamp ? tendNamespace(virtual, namespace).catch(wasRaced) : false;
  },
  steps: [
    {
      name: 'create a namespace with a ConfigMap',
      async act({ virtual }) {
        await virtual.create(green);
        await virtual.create({ ...settings, data: { color: 'green' } });
      },
      isDone: async (world) => (await copyOf(world, 'configmaps', 'settings')).data.color === 'green',
    },
    {
      name: 'delete the namespace',
      canStartEarly: () => true,
      act: async ({ virtual }) => virtual.delete(green),
      isDone: async (world) => !(await world.virtual.read(green)) && (await hostNamespacesOf(world)).length === 0,
    },
  ],
  check: async (world) => differs('the list of host namespaces', await hostNamespacesOf(world), []),
};
