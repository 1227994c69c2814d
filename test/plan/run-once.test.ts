import { describe, expect, it } from 'vitest';
import { problem } from '../../src/converge/decide/problems.js';
import { showRefusal } from '../../src/mirror/kinds/pods/refusal-status.js';
import { nameHash } from '../../src/converge/names.js';
import { pods } from '../../src/mirror/kinds/pods/pods.js';
import { copyOf, edited, NOW, objectOf, planOf, summaryOf, TERMINATING, toHost, type Given } from './fixtures.js';

type Case = [what: string, given: Given, expected: unknown[]];

const [spec, tokenSpec] = toHost(pods);
const source = objectOf('Pod', {
  spec: { containers: [{ name: 'app', image: 'app:1' }], dnsPolicy: 'Default', terminationGracePeriodSeconds: 30 },
  status: { phase: 'Pending' },
});
const copy = edited(copyOf(spec!, source), { spec: { initContainers: [] }, status: source.status });
const status = { phase: 'Running', startTime: NOW, conditions: [{ type: 'PodScheduled', status: 'True' }] };
const placement = { 'vcsync.io/placed-by': 'team', 'vcsync.io/placed-as': nameHash(`home/${copy.metadata.name}`) };
const running = edited(source, { metadata: { annotations: placement }, spec: { nodeName: 'node-1' }, status });
const runningCopy = edited(copy, { spec: { nodeName: 'node-1' }, status });
const deleted = edited(running, { metadata: TERMINATING });
const inPhase = (pod: any, phase: string) => ({ ...pod, status: { ...status, phase } });
const withToken = edited(source, {
  spec: { volumes: [{ name: 'token', projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } }] },
});

describe('the runOnce lifecycle', () => {
  it.each<Case>([
    ['creates a copy for a new Pod', { source }, ['create copy']],
    ['creates no copy for a Pod of an older view', { source, brake: { createHeldReason: 'set' } }, ['held']],
    ['waits for the tokens first', { source: withToken }, ['wait: its tokens are on their way to the host']],
    [
      'reads the keys of envFrom first',
      {
        source: edited(source, {
          spec: { containers: [{ name: 'app', envFrom: [{ configMapRef: { name: 'env' } }] }] },
        }),
      },
      ['read ConfigMap'],
    ],
    ['sends nothing while the copy is pending', { source, copy }, []],
    [
      'binds the Pod before it copies the status',
      { source, copy: runningCopy },
      ['bind source: its node', 'update source: its status'],
    ],
    ['sends nothing while both run', { source: running, copy: runningCopy }, []],
    [
      'copies a new status',
      { source: running, copy: inPhase(runningCopy, 'Succeeded') },
      ['update source: its status'],
    ],
    ['creates a lost copy again if it never had a node', { source, history: { deletedCopy: copy } }, ['create copy']],
    [
      'waits for the watch if the copy has just gone',
      { source, history: { isDeletionUnseen: true } },
      ['wait: its copy has just been deleted'],
    ],
    [
      'fails a Pod whose lost copy had a node',
      { source, history: { deletedCopy: runningCopy } },
      ['update source: its end'],
    ],
    ['fails a running Pod whose copy is lost', { source: running }, ['update source: its end']],
    [
      'then deletes it',
      { source: { ...running, status: { ...status, phase: 'Failed', reason: 'HostPodLost' } } },
      ['delete source: its removal'],
    ],
    ['leaves a Pod that had ended', { source: inPhase(running, 'Succeeded') }, []],
    [
      'gives a finished Job its last status',
      {
        source: edited(running, { spec: { restartPolicy: 'Never' } }),
        history: { deletedCopy: inPhase(runningCopy, 'Succeeded') },
      },
      ['update source: its status'],
    ],
    ['passes a deletion on to the copy', { source: deleted, copy: runningCopy }, ['delete copy: its deletion']],
    ['does so once', { source: deleted, copy: edited(runningCopy, { metadata: TERMINATING }) }, []],
    [
      'removes the Pod once its copy is gone',
      { source: deleted },
      ['update source: its end', 'delete source: its removal'],
    ],
    [
      'passes an eviction on to the Pod',
      { source: running, copy: edited(runningCopy, { metadata: TERMINATING }) },
      ['delete source: its deletion'],
    ],
    ['deletes a copy that has no Pod', { copy: runningCopy }, ['delete copy']],
    [
      "deletes an earlier Pod's copy",
      { source: edited(source, { metadata: { uid: 'new' } }), copy: runningCopy },
      ['delete copy'],
    ],
    [
      'waits until that copy is gone',
      { source: edited(source, { metadata: { uid: 'new' } }), copy: edited(runningCopy, { metadata: TERMINATING }) },
      [expect.stringContaining('still terminating')],
    ],
    [
      'stops a copy that would run a second time',
      { source: inPhase(running, 'Succeeded'), copy },
      ['delete copy: it would run a second time'],
    ],
    ["leaves another scheduler's Pod alone", { source: { ...source, status } }, ['refused']],
    [
      "leaves another tenant's Pod alone",
      { source: edited(running, { metadata: { annotations: { 'vcsync.io/placed-by': 'other' } } }) },
      ['refused'],
    ],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(spec!, given)).toEqual(expected);
  });

  it('shows every reason for a refusal in the status, once', () => {
    const refused = edited(source, {
      spec: { hostNetwork: true, hostPID: true, nodeName: 'node-1', runtimeClassName: 'kata' },
    });
    const { next }: any = planOf(spec!, { source: refused }).writes[0];
    expect(next.status).toMatchObject({ phase: 'Pending', reason: 'Refused' });
    for (const field of ['hostNetwork', 'hostPID', 'nodeName', 'runtimeClassName'])
      expect(next.status.message).toContain(`spec.${field}`);
    expect(summaryOf(spec!, { source: next })).toEqual(['refused']);
  });

  it("writes a host's refusal again only if more than its figures and their order have changed", () => {
    const writesFor = (pod: any, message: string) => {
      const refusal = problem('refused', 'a basis', [], message);
      return showRefusal({ source: pod, tenant: { name: 'team' } } as any, [refusal]) as any;
    };
    const { next } = writesFor(source, 'request 1f3a denied: no labels, no limits');
    expect(writesFor(next, 'request 9bc0 denied: no limits, no labels')).toBeUndefined();
    expect(writesFor(next, 'exceeded quota').next.status.message).toBe('exceeded quota');
  });

  it('removes a refusal from the status of a Pod that has since waited past the deadline', () => {
    const conditions = [{ type: 'team.vcsync.io/Mirrored', status: 'False', message: 'no' }];
    const shown = { ...withToken, status: { phase: 'Pending', reason: 'Refused', message: 'no', conditions } };
    expect(planOf(spec!, { source: shown }).writes).toEqual([]);
    const { next }: any = planOf(spec!, { source: shown, waitedMs: 30_000 }).writes[0];
    expect(next.status).toEqual({ phase: 'Pending', conditions: [] });
  });

  it('removes a refusal from the status once the Pod has a copy', () => {
    const conditions = [{ type: 'team.vcsync.io/Mirrored', status: 'False' }];
    const shown = { ...source, status: { phase: 'Pending', reason: 'Refused', message: 'no', conditions } };
    const { next }: any = planOf(spec!, { source: shown, copy }).writes[0];
    expect(next.status).toEqual({ phase: 'Pending', conditions: [] });
  });
});

describe("a Pod's token Secret", () => {
  const id = 'source-1.token.0';
  const answered = (answer: any) => ({ tokens: new Map([[id, answer]]) });
  const tokenIssuedAt = (iat: number) =>
    `h.${Buffer.from(JSON.stringify({ iat, exp: iat + 3600, 'kubernetes.io': { serviceaccount: { uid: 'other' } } })).toString('base64url')}.s`;
  const secretAged = (seconds: number) =>
    copyOf(tokenSpec!, withToken, { progress: answered({ token: tokenIssuedAt(Date.parse(NOW) / 1000 - seconds) }) });
  const runningWithToken = edited(running, { spec: { volumes: withToken.spec.volumes } });
  const podCopyIs = (podCopy: any) => ({ counterpart: () => ({ copy: podCopy }) });

  it.each<Case>([
    ['is not made for a Pod that mounts no token', { source }, []],
    ['is not made for a refused Pod', { source: edited(withToken, { spec: { hostPID: true } }) }, []],
    [
      'waits for the ServiceAccount',
      { source: withToken, cache: { metadataOf: () => undefined } },
      ['wait: the ServiceAccount default does not exist'],
    ],
    ['needs a token request first', { source: withToken }, [`requestToken source: ${id}`]],
    ['is created with the answer', { source: withToken, progress: answered({ token: 'a.b.c' }) }, ['create copy']],
    [
      'reports a refused request',
      { source: withToken, progress: answered({ refusal: 'no' }) },
      ['create copy', 'refused'],
    ],
    ['is left while the token is fresh', { source: withToken, copy: secretAged(60) }, []],
    [
      'is renewed at four fifths of its life',
      { source: withToken, copy: secretAged(2880) },
      [`requestToken source: ${id}`],
    ],
    [
      'is not renewed in a loop if our clock is far ahead',
      { source: withToken, copy: secretAged(2880), history: { msSinceIssuedToken: 5 } },
      [],
    ],
    ['stays while a running Pod seems to have no copy', { source: runningWithToken, copy: secretAged(60) }, []],
    ['is not made for a running Pod that has no copy', { source: runningWithToken }, []],
    [
      'is deleted once a Pod without a copy has ended',
      { source: inPhase(runningWithToken, 'Failed'), copy: secretAged(60) },
      ['delete copy'],
    ],
    [
      "outlasts a deleted Pod until the Pod's copy is being deleted",
      { copy: secretAged(60), cache: podCopyIs(runningCopy) },
      ["wait: the host's Pod still uses it"],
    ],
    [
      "is deleted once the Pod's copy is being deleted",
      { copy: secretAged(60), cache: podCopyIs(edited(runningCopy, { metadata: TERMINATING })) },
      ['delete copy'],
    ],
    [
      'is reported as held under the brake, and not as waiting',
      { copy: secretAged(60), cache: podCopyIs(runningCopy), brake: { reason: 'set' } },
      ['held'],
    ],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(tokenSpec!, given)).toEqual(expected);
  });
});
