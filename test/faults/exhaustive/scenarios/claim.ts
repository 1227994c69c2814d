// A PVC is bound and deleted. With `claim`, the host loses its copy first, and it must never get a second, empty volume.
import { checkNone, copyOf, hasPhase, inRed } from '../objects.js';
import { syncer, type Scenario, type ScenarioStep, type World } from '../scenario.js';

const CLAIMS = 'persistentvolumeclaims';
const data = inRed('PersistentVolumeClaim', 'data');
const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

const programs = { syncer: syncer({ toHost: { [CLAIMS]: {} } }) };
const creation: ScenarioStep = {
  name: 'create a PVC',
  act: async ({ virtual }) => virtual.create({ ...data, spec }),
  isDone: hasPhase(data, 'Bound'),
};
const deletion: ScenarioStep = {
  name: 'delete the PVC',
  act: async ({ virtual }) => virtual.delete(data),
  isDone: async ({ virtual }) => !(await virtual.read(data)) && (await virtual.list('persistentvolumes')).length === 0,
};
const check = async (world: World) => [
  ...(await checkNone(world, 'host', [CLAIMS])),
  ...(await checkNone(world, 'virtual', [CLAIMS, 'persistentvolumes'])),
];

export const claim: Scenario = {
  name: 'claim',
  programs,
  steps: [
    creation,
    {
      name: 'the host deletes its copy',
      // vcsync can know of a loss only once it has seen the copy bound.
      canStartEarly: async ({ virtual }) => (await virtual.read(data))?.spec.volumeName,
      act: async (world) => world.host.delete(await copyOf(world, CLAIMS, 'data')),
      isDone: async ({ virtual }) =>
        (await virtual.events(await virtual.read(data))).some(({ message }) => message.includes('was deleted')),
    },
    deletion,
  ],
  problems: [/the PVC on the host was deleted/],
  check,
};

export const claimDeletion: Scenario = {
  name: 'claim-deletion',
  programs,
  steps: [creation, { ...deletion, canStartEarly: () => true }],
  check,
};
