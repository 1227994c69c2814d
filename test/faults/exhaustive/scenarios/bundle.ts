// A bundle from a folder, whose second revision changes a ConfigMap that a Deployment uses.
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { deployment } from '../../../replace/manifests.js';
import { differs, wasRaced } from '../../books.js';
import { HOST_NAMESPACE, TENANT } from '../../layout.js';
import { configOf, type Program, type Scenario, type ScenarioStep, type World } from '../scenario.js';
import { checkRecord, recordAt } from './records.js';

const NAMESPACE = 'red';
const PASSWORD = 'password-of-the-bundle';

const settings = (mode: string, rest: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'settings' },
  data: { mode },
  ...rest,
});
const LOGIN = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login' }, stringData: { password: PASSWORD } };
const USES_SETTINGS = { configMapRef: { name: 'settings' } };
const web = (...envFrom: object[]) =>
  deployment({ template: { spec: { containers: [{ name: 'app', image: 'example.test/app:1', envFrom }] } } });

const bundleRecord = async ({ host }: World) => recordAt(host, HOST_NAMESPACE, `vcsync.tenant.${TENANT}.bundle.shop`);
const liveDeployment = async ({ virtual }: World) => virtual.get('deployments', NAMESPACE, 'web');
const configMapsOf = async ({ virtual }: World) => virtual.list('configmaps', NAMESPACE);

/** A rename makes the change atomic. vcsync skips a name that starts with a dot. */
async function publish({ notes }: World, items: object[]) {
  await writeFile(join(notes.folder, '.next'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await rename(join(notes.folder, '.next'), join(notes.folder, 'shop.json'));
}

const startsWith = (items: object[]) => async (world: World) => {
  const folder = await mkdtemp(join(tmpdir(), 'vcsync-bundle-'));
  world.onEnd(async () => rm(folder, { recursive: true }));
  Object.assign(world.notes, { folder, rollouts: [] });
  await publish(world, items);
};

const syncer: Program = (launch, { notes }) => {
  const source = { path: notes.folder };
  const bundle = { name: 'shop', namespace: NAMESPACE, source, prune: true, wait: true, pollInterval: '1s' };
  const replaceRules = [{ match: { kind: 'ConfigMap' }, strategy: 'create-first' }];
  return ['run', '-c', configOf(launch, { bundles: [bundle] }, { replaceRules })];
};

/** The ConfigMaps and Secrets that a Pod template uses, as `RESOURCE/NAME`. */
const usedBy = (template: any): string[] =>
  (template?.spec.containers[0].envFrom ?? []).map(({ configMapRef, secretRef }: any) =>
    configMapRef ? `configmaps/${configMapRef.name}` : `secrets/${secretRef.name}`,
  );

/** Stands in for the Deployment controller. For each new Pod template, it notes the mode that its Pods start with. */
async function rollOut(world: World) {
  const { virtual, notes } = world;
  const live = await liveDeployment(world);
  if (!live || live.status.observedGeneration === live.metadata.generation) return false;
  const { template, replicas } = live.spec;
  if (!isDeepStrictEqual(template, notes.rollouts.at(-1)?.template)) {
    const config = await virtual.get('configmaps', NAMESPACE, template.spec.containers[0].envFrom[0].configMapRef.name);
    notes.rollouts.push({ template, mode: config?.data.mode });
  }
  const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
  await virtual.setStatus(live, { ...counts, observedGeneration: live.metadata.generation }).catch(wasRaced);
  return true;
}

const runsWith = (mode: string) => async (world: World) => {
  const { history, accepted } = (await bundleRecord(world)).runs;
  const isFinished = history[0].result === 'succeeded' && !accepted.isUnfinished;
  return isFinished && world.notes.rollouts.at(-1)?.mode === mode && (await liveDeployment(world)) !== undefined;
};

const FIRST_RUN: ScenarioStep = { name: 'the first revision is applied', isDone: runsWith('old') };

const secondRevision = (items: object[]): ScenarioStep => ({
  name: 'the source gets a second revision',
  act: async (world) => publish(world, items),
  canStartEarly: ({ notes }) => notes.rollouts.length > 0,
  isDone: runsWith('new'),
});

async function checkBundle(world: World) {
  const [configMaps, secrets, live, record] = await Promise.all([
    configMapsOf(world),
    world.virtual.list('secrets', NAMESPACE),
    liveDeployment(world),
    bundleRecord(world),
  ]);
  const modes = world.notes.rollouts.map(({ mode }: any) => mode);
  const existing = configMaps.map(({ metadata }) => `configmaps/${metadata.name}`);
  const kinds = Object.values<any>(record.inventory).map(({ kind }) => kind);
  const contents = configMaps.map(({ data }) => data);
  return [
    ...differs('the data of the ConfigMaps', contents, [{ mode: 'new' }]),
    ...differs('the number of Secrets', secrets.length, 0),
    ...differs('what the Deployment uses', usedBy(live?.spec.template), existing),
    ...differs('the mode of each rollout', modes, ['old', 'new']),
    ...differs('the inventory', kinds.sort(), ['ConfigMap', 'Deployment']),
    ...differs('the result of the last run', record.runs.history[0].result, 'succeeded'),
    ...checkRecord(record),
  ];
}

const common = {
  programs: { syncer },
  tend: rollOut,
  async neededBy(world, side, { resource, name }) {
    if (side === 'host' || resource === 'deployments') return 'the bundle';
    const templates = [(await liveDeployment(world))?.spec.template, world.notes.rollouts.at(-1)?.template];
    return templates.flatMap(usedBy).includes(`${resource}/${name}`) ? 'the Pods of the Deployment web' : undefined;
  },
  check: checkBundle,
  secrets: [PASSWORD, btoa(PASSWORD)],
} satisfies Partial<Scenario>;

/** The Deployment's manifest stays the same, so only the ConfigMap can cause its rollout. The Secret is pruned. */
export const bundle: Scenario = {
  name: 'bundle',
  ...common,
  setUp: startsWith([settings('old'), LOGIN, web(USES_SETTINGS)]),
  steps: [
    FIRST_RUN,
    secondRevision([settings('new'), web(USES_SETTINGS)]),
    {
      name: 'someone deletes the ConfigMap',
      act: async (world) => world.virtual.delete((await configMapsOf(world))[0]),
      isDone: async (world) => (await configMapsOf(world)).length === 1,
    },
  ],
};

/** The immutable ConfigMap gets a new name, and the Secret is pruned when the Pods that used it are gone. */
export const bundleCreateFirst: Scenario = {
  name: 'bundle-create-first',
  ...common,
  setUp: startsWith([
    settings('old', { immutable: true }),
    LOGIN,
    web(USES_SETTINGS, { secretRef: { name: 'login' } }),
  ]),
  steps: [FIRST_RUN, secondRevision([settings('new', { immutable: true }), web(USES_SETTINGS)])],
};
