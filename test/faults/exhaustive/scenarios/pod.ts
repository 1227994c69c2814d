// A Pod with a token runs and is deleted. Its token must stay on the host for as long as its copy does.
import { checkNone, hasPhase, POD_SETTINGS, podOf } from '../objects.js';
import { syncer, type Scenario } from '../scenario.js';

const token = { name: 'token', projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } };
const web = podOf('web', { volumes: [token] });

export const pod: Scenario = {
  name: 'pod',
  programs: { syncer: syncer(POD_SETTINGS) },
  steps: [
    { name: 'create a Pod', act: async ({ virtual }) => virtual.create(web), isDone: hasPhase(web, 'Running') },
    {
      name: 'delete the Pod',
      canStartEarly: () => true,
      act: async ({ virtual }) => virtual.delete(web),
      isDone: async ({ virtual, host }) => !(await virtual.read(web)) && (await host.list('pods')).length === 0,
    },
  ],
  check: async (world) => [
    ...(await checkNone(world, 'host', ['pods'])),
    ...(await checkNone(world, 'virtual', ['pods', 'nodes'])),
    ...(await world.host.list('secrets', undefined, 'vcsync.io/purpose=tokens')).map(
      ({ metadata }) => `the tokens in ${metadata.name} are left`,
    ),
  ],
};
