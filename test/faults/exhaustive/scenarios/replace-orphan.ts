// A StatefulSet gets larger volumes under `orphan`: by `vcsync apply`, and by `vcsync replace` for one of kubectl.
import { CLASSES, claimTemplate, DELETES_CLAIMS, statefulSet } from '../../../replace/manifests.js';
import { differs } from '../../books.js';
import type { Launch, Program, Scenario, World } from '../scenario.js';
import { checkRecord, recordAt } from './records.js';
import { isReady, ownersOf, tendStatefulSet } from './stateful-set-controller.js';

const NAMESPACE = 'red';
const LARGER = { ...DELETES_CLAIMS, volumeClaimTemplates: [claimTemplate('data', '2Gi')] };

async function stateOf({ virtual }: World) {
  const [[set], pods, claims] = await Promise.all([
    virtual.list('statefulsets', NAMESPACE),
    virtual.list('pods', NAMESPACE),
    virtual.list('persistentvolumeclaims', NAMESPACE),
  ]);
  return { set, pods, claims };
}

async function isRunning(world: World) {
  const { set, pods, claims } = await stateOf(world);
  const isOwned = (object: any) => ownersOf(object).includes(set.metadata.uid);
  return (
    set?.status.observedGeneration === set?.metadata.generation &&
    pods.filter(isReady).filter(isOwned).length === 2 &&
    claims.filter(isOwned).length === 2
  );
}

/** Someone labels the StatefulSet. The objects that exist now are the originals. */
async function noteOriginals(world: World) {
  const { set, pods, claims } = await stateOf(world);
  await world.virtual.patch(set, { metadata: { labels: { team: 'shop' } } });
  world.notes.originals = [set, ...pods, ...claims].map(({ metadata }) => metadata.uid);
}

async function checkWorkload(world: World, { serviceName, keepsPods }: { serviceName: string; keepsPods: boolean }) {
  const { set, pods, claims } = await stateOf(world);
  if (!set) return ['the StatefulSet is missing'];
  const isOriginal = ({ metadata }: any) => world.notes.originals.includes(metadata.uid);
  const sizeOf = ({ spec }: any) => spec.resources.requests.storage;
  const { metadata, spec } = set;
  const twice = (view: object) => [view, view];
  return [
    ...differs(
      'the StatefulSet',
      [isOriginal(set), metadata.labels?.team, spec.serviceName, spec.volumeClaimTemplates.map(sizeOf)],
      [false, 'shop', serviceName, ['2Gi']],
    ),
    ...differs('the retention policy', spec.persistentVolumeClaimRetentionPolicy.whenDeleted, 'Delete'),
    ...differs(
      'the list of Pods',
      pods.map((pod) => ({ isOriginal: isOriginal(pod), owners: ownersOf(pod), subdomain: pod.spec.subdomain })),
      twice({ isOriginal: keepsPods, owners: [metadata.uid], subdomain: serviceName }),
    ),
    ...differs(
      'the list of PVCs',
      claims.map((claim) => ({ isOriginal: isOriginal(claim), size: sizeOf(claim) })),
      twice({ isOriginal: true, size: '2Gi' }),
    ),
  ];
}

const common = {
  install: async ({ virtual }) => virtual.create(CLASSES[0]),
  tend: async ({ virtual }) => tendStatefulSet(virtual, NAMESPACE),
  async neededBy(world, _side, { resource, name, body }) {
    const { set, pods, claims } = await stateOf(world);
    if (resource === 'persistentvolumeclaims') return 'its StatefulSet';
    if (resource === 'pods') {
      const isOnlyReadyPod = pods.filter((pod) => pod.metadata.name !== name && isReady(pod)).length === 0;
      return isOnlyReadyPod ? 'its StatefulSet, which has no other ready Pod' : undefined;
    }
    if (resource !== 'statefulsets' || !set) return undefined;
    if (body.propagationPolicy !== 'Orphan') return 'its Pods';
    return claims.some((claim) => ownersOf(claim).includes(set.metadata.uid)) ? 'the PVCs that it owns' : undefined;
  },
} satisfies Partial<Scenario>;

const inputOf = (launch: Launch, spec: object) => {
  const file = launch.file('web.json', statefulSet(spec));
  return ['-f', file, '-n', NAMESPACE, '--kubeconfig', launch.kubeconfig('virtual')];
};

const apply =
  (spec: object): Program =>
  (launch) => {
    const rules = { replaceRules: [{ match: { kind: 'StatefulSet' }, strategy: 'orphan', allowPodRestart: true }] };
    return ['apply', '--name', 'shop', ...inputOf(launch, spec), '--rules', launch.file('rules.json', rules)];
  };

export const replaceOrphan: Scenario = {
  name: 'replace-orphan',
  ...common,
  steps: [
    { name: 'a StatefulSet is applied', command: apply(DELETES_CLAIMS), isDone: isRunning },
    {
      name: 'it is applied with larger volumes and another Service',
      act: noteOriginals,
      command: apply({ ...LARGER, serviceName: 'other' }),
      isDone: isRunning,
    },
  ],
  check: async (world) => [
    ...(await checkWorkload(world, { serviceName: 'other', keepsPods: false })),
    ...checkRecord(await recordAt(world.virtual, NAMESPACE, 'vcsync.bundle.shop')),
  ],
};

export const replaceCommand: Scenario = {
  name: 'replace-command',
  ...common,
  steps: [
    {
      name: 'kubectl creates a StatefulSet',
      act: async ({ virtual }) =>
        virtual.create({ ...statefulSet(DELETES_CLAIMS), metadata: { namespace: NAMESPACE, name: 'web' } }),
      isDone: isRunning,
    },
    {
      name: 'it is replaced with larger volumes',
      act: noteOriginals,
      command: (launch) => ['replace', ...inputOf(launch, LARGER), '--strategy', 'orphan'],
      isDone: isRunning,
    },
  ],
  async check(world) {
    const { set, claims } = await stateOf(world);
    const secrets = await world.virtual.list('secrets', NAMESPACE);
    const marked = [set, ...claims, ...secrets].filter((one) => JSON.stringify(one?.metadata ?? {}).includes('vcsync'));
    return [
      ...(await checkWorkload(world, { serviceName: 'web', keepsPods: true })),
      ...marked.map(({ kind, metadata }) => `the ${kind} ${metadata.name} still has a trace of vcsync`),
    ];
  },
};
