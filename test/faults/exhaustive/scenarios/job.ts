// A Job's Pod runs to its end, and the host then removes the finished copy. The Pod must not run again.
import { checkNone, copyOf, hasPhase, POD_SETTINGS, podOf } from '../objects.js';
import { syncer, type Scenario } from '../scenario.js';

const task = podOf('task', { restartPolicy: 'Never' });

export const job: Scenario = {
  name: 'job',
  programs: { syncer: syncer(POD_SETTINGS) },
  steps: [
    { name: 'create a Pod', act: async ({ virtual }) => virtual.create(task), isDone: hasPhase(task, 'Succeeded') },
    {
      name: 'the host removes the finished copy',
      canStartEarly: async (world) => (await copyOf(world, 'pods', 'task'))?.status.phase === 'Succeeded',
      async act(world) {
        world.notes.hadSucceeded = await hasPhase(task, 'Succeeded')(world);
        await world.host.delete(await copyOf(world, 'pods', 'task'));
      },
      async isDone(world) {
        const source = await world.virtual.read(task);
        if (world.notes.hadSucceeded) return source.status.phase === 'Succeeded';
        // If vcsync never saw the end, the Pod fails, and is deleted if it had started.
        return !source || ['Succeeded', 'Failed'].includes(source.status.phase);
      },
    },
    {
      name: 'the Job is cleaned up',
      act: async ({ virtual }) => (await virtual.read(task)) && virtual.delete(task),
      isDone: async ({ virtual }) => !(await virtual.read(task)),
    },
  ],
  extraWritesAfterEarlyStart: ({ notes }) => (notes.hadSucceeded ? [] : ['virtual delete pods red/task']),
  check: async (world) => [
    ...(await checkNone(world, 'host', ['pods'])),
    ...(await checkNone(world, 'virtual', ['pods', 'nodes'])),
  ],
};
