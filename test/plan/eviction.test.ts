import { expect, it } from 'vitest';
import { pods } from '../../src/mirror/kinds/pods/pods.js';
import { copyOf, edited, objectOf, planOf, TERMINATING, toHost, type Given } from './fixtures.js';

const [syncSpec] = toHost(pods);
const SAFE = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const USABLE = { is: 'usable', uid: 'owner-1' } as const;
const OURS = { apiVersion: 'v1', kind: 'Secret', name: 'vcsync.pod-owner.team', uid: 'owner-1' };
const CONTROLLING = { ...OURS, controller: true };
const THEIRS = { apiVersion: 'v1', kind: 'ConfigMap', name: 'theirs', uid: 'theirs-1' };
const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', uid: 'set-1', controller: true };

const podWith = (metadata: object, volumes?: object[]) =>
  objectOf('Pod', {
    metadata: { ownerReferences: [REPLICA_SET], ...metadata },
    spec: {
      initContainers: [{ name: 'init', image: 'app:1' }],
      containers: [{ name: 'app', image: 'app:1' }],
      automountServiceAccountToken: false,
      volumes,
    },
  });
const DISK = [{ name: 'scratch', emptyDir: {} }];

it.each<[string, object, object[] | undefined, object, string | undefined]>([
  ['a controller', {}, undefined, CONTROLLING, 'true'],
  ['no owner', { ownerReferences: undefined }, undefined, OURS, undefined],
  ['an owner that is no controller', { ownerReferences: [THEIRS] }, undefined, OURS, undefined],
  ['its own annotation', { annotations: { [SAFE]: 'false' } }, undefined, CONTROLLING, 'false'],
  ['an emptyDir on disk', {}, DISK, CONTROLLING, undefined],
  ['an emptyDir in memory', {}, [{ name: 'scratch', emptyDir: { medium: 'Memory' } }], CONTROLLING, 'true'],
  [
    'an emptyDir that it lists as safe',
    { annotations: { [`${SAFE}-local-volumes`]: 'a,scratch' } },
    DISK,
    CONTROLLING,
    'true',
  ],
  [
    'an emptyDir that it does not list',
    { annotations: { [`${SAFE}-local-volumes`]: 'a' } },
    DISK,
    CONTROLLING,
    undefined,
  ],
])('creates the copy of a Pod with %s', (_, metadata, volumes, reference, annotation) => {
  const created = copyOf(syncSpec!, podWith(metadata, volumes), { podOwner: USABLE }).metadata;
  expect([created.ownerReferences, created.annotations[SAFE]]).toEqual([[reference], annotation]);
});

it("tells the autoscaler that a DaemonSet's Pod need not move to another node", () => {
  const annotationOf = (kind: string) =>
    copyOf(syncSpec!, podWith({ ownerReferences: [{ ...REPLICA_SET, kind }] }), { podOwner: USABLE }).metadata
      .annotations['cluster-autoscaler.kubernetes.io/daemonset-pod'];
  expect(['DaemonSet', 'ReplicaSet'].map(annotationOf)).toEqual(['true', undefined]);
});

it.each(['unusable', 'unknown'] as const)('creates a copy without an owner that is %s', (is) => {
  expect(copyOf(syncSpec!, podWith({}), { podOwner: { is } }).metadata).not.toHaveProperty('ownerReferences');
});

const THEIR_CONTROLLER = { ...THEIRS, controller: true };

it.each<[string, Given['podOwner'], object, object[] | 'no write']>([
  ['leaves a reference that is right', USABLE, { ownerReferences: [CONTROLLING, THEIRS] }, 'no write'],
  ["adds the owner beside another's", USABLE, { ownerReferences: [THEIRS] }, [THEIRS, CONTROLLING]],
  ['adds no second controller', USABLE, { ownerReferences: [THEIR_CONTROLLER] }, [THEIR_CONTROLLER, OURS]],
  ['moves to a new owner', USABLE, { ownerReferences: [{ ...OURS, uid: 'old' }, THEIRS] }, [CONTROLLING, THEIRS]],
  ['removes an unusable owner', { is: 'unusable' }, { ownerReferences: [CONTROLLING, THEIRS] }, [THEIRS]],
  ['changes nothing while the owner is unknown', { is: 'unknown' }, { ownerReferences: [OURS] }, 'no write'],
  ['leaves a terminating copy', USABLE, TERMINATING, 'no write'],
])('%s', (_, podOwner, metadata, expected) => {
  const source = podWith({});
  const { writes } = planOf(syncSpec!, { source, copy: edited(copyOf(syncSpec!, source), { metadata }), podOwner });
  const write: any = writes.find((one) => 'label' in one && one.label === 'its owner');
  expect(write?.next.metadata.ownerReferences ?? 'no write').toEqual(expected);
});
