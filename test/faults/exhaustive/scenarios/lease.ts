// The leader's machine sleeps, and another replica takes the Lease. The leader wakes with work to do, and must not write.
import { differs } from '../../books.js';
import { HOST_NAMESPACE, TENANT } from '../../layout.js';
import { isLease } from '../../stage.js';
import { copyOf } from '../objects.js';
import { syncer, type Scenario, type World } from '../scenario.js';

const OTHER = 'another-replica';
const labels = { mirrored: 'yes' };
const settings = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'red', name: 'settings', labels } };
const lease = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  metadata: { namespace: HOST_NAMESPACE, name: `vcsync.tenant.${TENANT}` },
};

const giveLease = async ({ host }: World, holderIdentity: string | null) =>
  host.patch(lease, { spec: { holderIdentity } });
const colorOf = async (world: World) => (await copyOf(world, 'configmaps', 'settings'))?.data.color;

export const lostLease: Scenario = {
  name: 'lost-lease',
  usesProcesses: true,
  programs: {
    async syncer(launch, world) {
      // This saves the wait for the Lease of a leader that was killed.
      const holder = (await world.host.read(lease))?.spec.holderIdentity;
      if (holder && holder !== OTHER) await giveLease(world, null);
      const tenant = { toHost: { configmaps: { all: true, selector: { matchLabels: labels } } } };
      return syncer(tenant, { leaderElection: { leaseDuration: '60s' } })(launch, world);
    },
  },
  steps: [
    {
      name: 'create a ConfigMap',
      act: async ({ virtual }) => virtual.create({ ...settings, data: { color: 'red' } }),
      isDone: async (world) => world.hasCaughtUp('syncer') && (await colorOf(world)) === 'red',
    },
    {
      name: 'the leader sleeps past its Lease, and the ConfigMap changes',
      async act(world) {
        world.notes.rule = world.proxies.host.holdEvents(isLease);
        await giveLease(world, OTHER);
        await world.skipTime('syncer');
        await world.virtual.patch(settings, { data: { color: 'blue' } });
      },
      isDone: async (world) => Promise.resolve(world.output().includes('stopped writing')),
    },
    {
      name: 'the other replica gives the Lease up',
      async act(world) {
        world.notes.rule.release();
        await giveLease(world, null);
      },
      isDone: async (world) => (await colorOf(world)) === 'blue',
    },
  ],
  check: async (world) => differs('the color of the copy', await colorOf(world), 'blue'),
};
