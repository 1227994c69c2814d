import { describe, expect, it } from 'vitest';
import { readinessOf } from '../../src/kinds/catalog.js';

/** The conditions are as kube-apiserver 1.34 gives them to a CRD whose short name another has. */
const clashing = (shortNames: string[]) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'gadgets.example.io' },
  spec: { names: { kind: 'Gadget', plural: 'gadgets', shortNames } },
  status: {
    conditions: [
      { type: 'NamesAccepted', status: 'False', reason: 'ShortNamesConflict', message: '"w" is already in use' },
      { type: 'Established', status: 'False', reason: 'NotAccepted', message: 'not all names are accepted' },
    ],
  },
});

describe('a CRD whose names are not accepted', () => {
  it('has failed, and says which name is taken', () => {
    expect(readinessOf(clashing(['g', 'w']))).toEqual({
      is: 'failed',
      reason: 'its names are not accepted: "w" is already in use',
    });
  });

  it('is pending once it asks for other names', () => {
    expect(readinessOf(clashing(['g'])).is).toBe('pending');
  });
});

describe('readiness', () => {
  const condition = (type: string, status: string, rest = {}) => ({ conditions: [{ type, status, ...rest }] });
  const waiting = (reason: string, image = 'a') => ({
    containerStatuses: [{ name: 'c', image, state: { waiting: { reason } } }],
  });
  const all = { replicas: 2, readyReplicas: 2, availableReplicas: 2, updatedReplicas: 2 };
  const onDelete = { updateStrategy: { type: 'OnDelete' } };
  const partition = (from: number) => ({ updateStrategy: { rollingUpdate: { partition: from } } });
  const late = condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' });
  const containers = [{ name: 'c', image: 'a' }];

  it.each<[string, object, object, string, string?]>([
    ['apps/v1 Deployment', {}, all, 'ready'],
    ['apps/v1 Deployment', { paused: true }, all, 'ready'],
    ['apps/v1 Deployment', { paused: true }, { ...all, updatedReplicas: 0 }, 'idle', 'paused'],
    ['apps/v1 Deployment', {}, late, 'failed', 'progress deadline'],
    ['apps/v1 Deployment', {}, { ...late, observedGeneration: 1 }, 'pending'],
    ['apps/v1 Deployment', {}, condition('ReplicaFailure', 'True', { message: 'exceeded quota' }), 'pending', 'quota'],
    ['apps/v1 ReplicaSet', {}, { ...all, replicas: 3 }, 'pending', 'old Pods'],
    ['v1 ReplicationController', {}, {}, 'pending', '0 of 2'],
    ['apps/v1 StatefulSet', {}, { ...all, replicas: 3, readyReplicas: 3 }, 'pending', 'old Pods'],
    ['apps/v1 StatefulSet', { minReadySeconds: 5 }, { ...all, availableReplicas: 1 }, 'pending', 'available'],
    ['apps/v1 StatefulSet', partition(1), { ...all, updatedReplicas: 1 }, 'ready'],
    ['apps/v1 StatefulSet', partition(1), { ...all, updatedReplicas: 0 }, 'pending'],
    ['apps/v1 StatefulSet', partition(5), { ...all, updatedReplicas: 0 }, 'ready'],
    ['apps/v1 StatefulSet', onDelete, { ...all, updatedReplicas: 0 }, 'ready'],
    ['apps/v1 StatefulSet', onDelete, { ...all, readyReplicas: 1 }, 'pending', 'OnDelete'],
    ['apps/v1 DaemonSet', onDelete, { desiredNumberScheduled: 1, numberAvailable: 1 }, 'ready'],
    ['apps/v1 DaemonSet', {}, { desiredNumberScheduled: 1, numberAvailable: 1 }, 'pending'],
    ['batch/v1 Job', { suspend: true }, {}, 'ready'],
    ['batch/v1 Job', {}, condition('FailureTarget', 'True', { reason: 'BackoffLimitExceeded' }), 'failed', 'Backoff'],
    ['v1 Pod', {}, { phase: 'Failed', reason: 'Evicted' }, 'failed', 'Evicted'],
    ['v1 Pod', { containers }, waiting('CrashLoopBackOff'), 'pending', 'CrashLoopBackOff'],
    ['v1 Pod', { containers }, waiting('InvalidImageName'), 'failed'],
    ['v1 Pod', { containers }, waiting('InvalidImageName', 'earlier'), 'pending'],
    ['v1 Pod', {}, condition('PodScheduled', 'False', { message: 'no nodes' }), 'pending', 'no nodes'],
    ['v1 PersistentVolumeClaim', {}, { phase: 'Lost' }, 'failed'],
    ['v1 Service', { type: 'LoadBalancer' }, {}, 'pending'],
    ['v1 Service', { type: 'LoadBalancer', externalIPs: ['192.0.2.1'] }, {}, 'ready'],
    [
      'apiregistration.k8s.io/v1 APIService',
      {},
      condition('Available', 'False', { message: 'no endpoints' }),
      'pending',
      'no endpoints',
    ],
    ['a.test/v1 Widget', {}, {}, 'ready'],
    ['a.test/v1 Widget', {}, condition('Stalled', 'True', { message: 'bad URL' }), 'failed', 'bad URL'],
    ['a.test/v1 Widget', {}, condition('Stalled', 'True', { observedGeneration: 1 }), 'pending'],
    ['a.test/v1 Widget', {}, condition('Reconciling', 'True'), 'pending'],
    ['a.test/v1 Widget', {}, condition('Ready', 'True', { observedGeneration: 1 }), 'pending'],
    ['a.test/v1 Widget', { suspend: true }, { observedGeneration: 1 }, 'idle', 'spec.suspend'],
  ])('of a %s with %j and %j is %s', (type, spec, status, is, reason) => {
    const [apiVersion, kind] = type.split(' ');
    const live: any = {
      apiVersion,
      kind,
      metadata: { name: 'a', generation: 2 },
      spec: { replicas: 2, ...spec },
      status: { observedGeneration: 2, ...status },
    };
    expect(readinessOf(live)).toMatchObject({ is, ...(reason && { reason: expect.stringContaining(reason) }) });
  });
});
