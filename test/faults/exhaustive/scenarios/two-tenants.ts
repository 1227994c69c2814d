// Two tenants, each with its own syncer, share one host namespace. Their Secrets keep their names, so they compete.
import { translatedName } from '../../../../src/mirror/mapping/names.js';
import { differs, sourceUidOf } from '../../books.js';
import { HOST_NAMESPACE } from '../../layout.js';
import { configOf, syncer, type Scenario, type World } from '../scenario.js';

/** Each tenant has the objects in the namespace of its name. */
type Tenant = 'red' | 'blue';

const VALUES = { red: 'the-password-of-red', blue: 'the-password-of-blue' };

function settingsOf(name: Tenant) {
  const selector = { matchLabels: { tenant: name } };
  return { name, toHost: { configmaps: { all: true, selector }, secrets: { all: true, selector, naming: 'keep' } } };
}

async function create({ virtual, notes }: World, tenant: Tenant, kind: 'ConfigMap' | 'Secret') {
  const metadata = { namespace: tenant, name: 'shared', labels: { tenant } };
  const data = { value: kind === 'Secret' ? btoa(VALUES[tenant]) : tenant };
  notes[`${tenant} ${kind}`] = await virtual.create({ apiVersion: 'v1', kind, metadata, data });
}

const configMapOf = async ({ host }: World, tenant: Tenant) =>
  host.get('configmaps', HOST_NAMESPACE, translatedName(tenant, { namespace: tenant, name: 'shared' }));

const secretOf = async ({ host }: World) => host.get('secrets', HOST_NAMESPACE, 'shared');

const holdsSecret = (tenant: Tenant) => async (world: World) =>
  (await secretOf(world)).data.value === btoa(VALUES[tenant]);

const namesOf = async ({ host }: World, resource: string) =>
  (await host.list(resource, HOST_NAMESPACE)).map(({ metadata }) => metadata.name);

export const twoTenants: Scenario = {
  name: 'two-tenants',
  programs: { red: syncer(settingsOf('red')), blue: syncer(settingsOf('blue')) },
  steps: [
    {
      name: 'red creates a ConfigMap and a Secret',
      act: async (world) => Promise.all([create(world, 'red', 'ConfigMap'), create(world, 'red', 'Secret')]),
      isDone: async (world) => (await configMapOf(world, 'red')) && holdsSecret('red')(world),
    },
    {
      name: 'blue creates the same, and is told that the name of the Secret is taken',
      act: async (world) => Promise.all([create(world, 'blue', 'ConfigMap'), create(world, 'blue', 'Secret')]),
      async isDone(world) {
        const { virtual, notes } = world;
        notes.blueCopy = await configMapOf(world, 'blue');
        return notes.blueCopy && (await virtual.events(notes['blue Secret'])).length > 0 && holdsSecret('red')(world);
      },
    },
    {
      name: 'red deletes its Secret, and blue gets the name',
      act: async ({ virtual, notes }) => virtual.delete(notes['red Secret']),
      isDone: holdsSecret('blue'),
    },
    {
      name: 'red is torn down',
      async act(world) {
        await world.stop('red');
        world.notes.isRedGone = true;
      },
      command: (launch) => ['teardown', '-c', configOf(launch, settingsOf('red')), '--tenant', 'red', '--yes'],
      isDone: async (world) => !(await configMapOf(world, 'red')),
    },
  ],
  async check(world) {
    const { virtual, notes } = world;
    const secret = await secretOf(world);
    return [
      ...differs("the list of the host's ConfigMaps", await namesOf(world, 'configmaps'), [
        notes.blueCopy.metadata.name,
      ]),
      ...differs("the list of the host's Secrets", await namesOf(world, 'secrets'), ['shared', 'vcsync.tenant.blue']),
      ...differs("the copy of blue's ConfigMap", await configMapOf(world, 'blue'), notes.blueCopy),
      ...differs('the source of the Secret', secret && sourceUidOf(secret), notes['blue Secret'].metadata.uid),
      ...differs('the value of the Secret', secret?.data, notes['blue Secret'].data),
      ...differs("red's own ConfigMap", await virtual.read(notes['red ConfigMap']), notes['red ConfigMap']),
    ];
  },
  async neededBy({ host, virtual, notes }, side, { resource, namespace, name, body }) {
    if (side === 'virtual') return 'the tenant';
    const doomed = await host.get(resource!, namespace, name!);
    // The server refuses a delete that is meant for an earlier object of this name.
    if (!doomed || doomed.metadata.uid !== (body?.preconditions?.uid ?? doomed.metadata.uid)) return undefined;
    const tenant = doomed.metadata.labels?.['vcsync.io/tenant'] ?? name!.replace('vcsync.tenant.', '');
    if (tenant === 'red' && notes.isRedGone) return undefined;
    const isNeeded = name!.startsWith('vcsync.tenant.') || (await virtual.get(resource!, tenant, 'shared'));
    return isNeeded ? `the tenant ${tenant}` : undefined;
  },
  problems: [/shared.*\bred\b|\bred\b.*shared/],
  secrets: Object.values(VALUES).flatMap((value) => [value, btoa(value)]),
};
