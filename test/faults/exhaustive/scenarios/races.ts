// Things change between a plan and its write. Only the executor's last checks keep each write from doing harm.
import { differs, sourceUidOf } from '../../books.js';
import { copyOf, hasPhase, inRed, POD_SETTINGS, podOf } from '../objects.js';
import { syncer, type Scenario, type World } from '../scenario.js';

const settings = inRed('ConfigMap', 'settings');
const PASSWORD = 'correct-horse-battery';
const select = async ({ virtual }: World, mirrored: string | null) =>
  virtual.patch(settings, { metadata: { labels: { mirrored } } });
const isCopied = async (world: World) => copyOf(world, 'configmaps', 'settings');

export const lateWatches: Scenario = {
  name: 'late-watches',
  programs: {
    syncer: syncer({ toHost: { configmaps: { all: true, selector: { matchLabels: { mirrored: 'yes' } } } } }),
  },
  steps: [
    {
      name: 'create a ConfigMap',
      act: async ({ virtual }) =>
        virtual.create({ ...settings, metadata: { ...settings.metadata, labels: { mirrored: 'yes' } } }),
      isDone: isCopied,
    },
    {
      name: 'deselect it and select it again, and let the watch show only the first',
      async act(world) {
        const { virtual: proxy } = world.proxies;
        const all = proxy.holdEvents(({ resource }) => resource === 'configmaps');
        await select(world, null);
        const { resourceVersion } = (await select(world, 'yes')).metadata;
        world.notes.rule = proxy.holdEvents((_, { object }) => object.metadata?.resourceVersion === resourceVersion);
        all.release();
      },
      isDone: isCopied,
    },
    { name: 'the watch catches up', act: async ({ notes }) => Promise.resolve(notes.rule.release()), isDone: isCopied },
    {
      name: 'the host takes the copy over unseen, and the tenant deletes the source',
      async act(world) {
        world.notes.rule = world.proxies.host.holdEvents(({ resource }) => resource === 'configmaps');
        const unmarked = { metadata: { labels: null, annotations: null } };
        world.notes.taken = await world.host.patch(await isCopied(world), unmarked);
        await world.virtual.delete(settings);
      },
      isDone: async ({ host, notes }) => host.read(notes.taken),
    },
    {
      name: "the host's watch catches up",
      act: async ({ notes }) => Promise.resolve(notes.rule.release()),
      isDone: async ({ host, notes }) => host.read(notes.taken),
    },
  ],
  async neededBy({ host, virtual }, _, { namespace, name = '', body }) {
    const object = await host.get('configmaps', namespace, name);
    const { uid, resourceVersion = object?.metadata.resourceVersion } = body.preconditions;
    if (object?.metadata.uid !== uid || object.metadata.resourceVersion !== resourceVersion) return undefined;
    if (!sourceUidOf(object)) return 'the host, which has taken it over';
    return (await virtual.read(settings))?.metadata.labels?.mirrored && 'its source';
  },
  check: async ({ host, notes }) => differs("the host's ConfigMap", await host.read(notes.taken), notes.taken),
};

const web = podOf('web');

export const sameName: Scenario = {
  name: 'same-name',
  programs: { syncer: syncer(POD_SETTINGS) },
  steps: [
    { name: 'create a Pod', act: async ({ virtual }) => virtual.create(web), isDone: hasPhase(web, 'Running') },
    {
      name: 'delete the Pod, and create another of its name while its removal is on the way',
      async act({ virtual, proxies, notes }) {
        const before = async () => {
          await virtual.delete(web, 0);
          notes.successor = await virtual.create(web);
        };
        proxies.virtual.on({ verb: 'delete', resource: 'pods' }, { before, times: 1 });
        await virtual.delete(web);
      },
      isDone: async (world) => world.notes.successor && (await hasPhase(web, 'Running')(world)),
    },
  ],
  check: async (world) =>
    differs(
      'the source of the copy',
      sourceUidOf(await copyOf(world, 'pods', 'web')),
      world.notes.successor.metadata.uid,
    ),
};

const login = inRed('Secret', 'login');

export const refusedSecret: Scenario = {
  name: 'refused-secret',
  programs: { syncer: syncer({ toHost: { secrets: { all: true } } }) },
  steps: [
    {
      name: 'create a Secret that the host refuses, quoting its value',
      async act({ virtual, proxies }) {
        const message = `admission webhook "weak.example.io" denied the request: ${PASSWORD} is too weak`;
        proxies.host.on(({ verb, body }) => verb === 'create' && body.data?.password === btoa(PASSWORD), {
          status: 400,
          body: { apiVersion: 'v1', kind: 'Status', status: 'Failure', code: 400, message },
        });
        await virtual.create({ ...login, stringData: { password: PASSWORD } });
      },
      isDone: async ({ virtual }) => (await virtual.events(await virtual.read(login))).length > 0,
    },
    {
      name: 'change the value',
      act: async ({ virtual }) => virtual.patch(login, { stringData: { password: 'stronger' } }),
      isDone: async (world) => copyOf(world, 'secrets', 'login'),
    },
  ],
  problems: [/is too weak/],
  secrets: [PASSWORD],
  check: async (world) =>
    differs('the copy', (await copyOf(world, 'secrets', 'login'))?.data, { password: btoa('stronger') }),
};
