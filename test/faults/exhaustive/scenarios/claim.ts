// A PVC is bound, loses its copy on the host, and is deleted. It must never get a second, empty volume.
import { checkNone, copyOf, inRed } from '../objects.js';
import { syncer, type Scenario, type World } from '../scenario.js';

const CLAIMS = 'persistentvolumeclaims';
const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const [data, logs] = [inRed('PersistentVolumeClaim', 'data'), inRed('PersistentVolumeClaim', 'logs')];

const isBound = (source: object) => async (world: World) => (await world.virtual.read(source)).status.phase === 'Bound';

export const claim: Scenario = {
  name: 'claim',
  programs: { syncer: syncer({ toHost: { [CLAIMS]: {} } }) },
  steps: [
    { name: 'create a PVC', act: async ({ virtual }) => virtual.create({ ...data, spec }), isDone: isBound(data) },
    {
      name: 'the host deletes its copy',
      // vcsync can know of a loss only once it has seen the copy bound.
      canStartEarly: async ({ virtual }) => (await virtual.read(data))?.spec.volumeName,
      act: async (world) => world.host.delete(await copyOf(world, CLAIMS, 'data')),
      isDone: async ({ virtual }) => (await virtual.events(await virtual.read(data))).length > 0,
    },
    {
      name: 'delete the PVC, and create another',
      async act({ virtual }) {
        await virtual.delete(data);
        await virtual.create({ ...logs, spec });
      },
      isDone: async (world) => !(await world.virtual.read(data)) && isBound(logs)(world),
    },
    {
      name: 'delete that PVC',
      canStartEarly: async (world) => copyOf(world, CLAIMS, 'logs'),
      act: async ({ virtual }) => virtual.delete(logs),
      isDone: async ({ virtual }) => !(await virtual.read(logs)),
    },
  ],
  problems: [/the PVC on the host was deleted/],
  check: async (world) => [
    ...(await checkNone(world, 'host', [CLAIMS])),
    ...(await checkNone(world, 'virtual', [CLAIMS, 'persistentvolumes'])),
  ],
};
