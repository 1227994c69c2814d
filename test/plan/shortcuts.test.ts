// Each shortcut of the pipeline must plan the same writes as the long way.
import fc from 'fast-check';
import { apply as applyMergePatch } from 'json-merge-patch';
import { expect, test } from 'vitest';
import { podOf } from '../../hack/bench/objects.js';
import { isEqualExceptStatus } from '../../src/mirror/cache/status-only.js';
import { configMaps, secrets } from '../../src/mirror/kinds/config-data.js';
import { events } from '../../src/mirror/kinds/events.js';
import { pods } from '../../src/mirror/kinds/pods/pods.js';
import { ingresses } from '../../src/mirror/kinds/traffic/ingresses.js';
import { SEEDED } from '../json/arbitraries.js';
import { copyOf, edited, fromHost, NOW, objectOf, planOf, TERMINATING, toHost } from './fixtures.js';

const some = (fields: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const strings = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('YQ==', 'Yg=='), {
  noNullPrototype: true,
});
const conditions = fc.uniqueArray(
  fc.record({
    type: fc.constantFrom('PodScheduled', 'Ready', 'DisruptionTarget', 'example.test/gate'),
    status: fc.constantFrom('True', 'False'),
  }),
  { selector: ({ type }) => type },
);

const podStatus = some({
  phase: fc.constantFrom('Pending', 'Running', 'Succeeded', 'Failed'),
  startTime: fc.constant(NOW),
  podIPs: fc.constantFrom([{ ip: '10.0.0.1' }], [{ ip: '10.0.0.2' }]),
  conditions,
});
const pod = fc
  .tuple(
    fc.nat(80),
    some({
      restartPolicy: fc.constantFrom('Never', 'Always'),
      readinessGates: fc.constant([{ conditionType: 'example.test/gate' }]),
      activeDeadlineSeconds: fc.constant(60),
    }),
  )
  .map(([index, spec]) => {
    const { metadata, spec: fromChart }: any = podOf('varied', 'shop', index);
    const containers = fromChart.containers.map(({ envFrom, ...container }: any) => container);
    return objectOf('Pod', { metadata, spec: { ...fromChart, containers, dnsPolicy: 'Default', ...spec } });
  });

const ingressStatus = some({
  loadBalancer: some({ ingress: fc.constantFrom([], [{ ip: '192.0.2.1' }], [{ hostname: 'lb.example.test' }]) }),
});
const ingress = some({
  defaultBackend: fc.constant({ service: { name: 'web', port: { number: 80 } } }),
  tls: fc.constant([{ secretName: 'certificate' }]),
  rules: fc.constant([{ host: 'shop.example.test' }]),
}).map((spec) => objectOf('Ingress', { apiVersion: 'networking.k8s.io/v1', spec }));

const outcomeOf = ({ writes, reads, waitsFor, problems, warnings, extraProblems, requeueAfterMs }: any) =>
  JSON.stringify({ writes, reads, waitsFor, problems, warnings, extraProblems, requeueAfterMs }, undefined, 1);

test.each([
  { kind: pods, sources: pod, statuses: podStatus },
  { kind: ingresses, sources: ingress, statuses: ingressStatus },
])('skipping the translation after a change of status alone plans the same, for $kind.resource.plural', (given) => {
  const [syncSpec] = toHost(given.kind);
  const statuses = fc.record({ source: given.statuses, copy: given.statuses });
  let plansWithWrites = 0;
  fc.assert(
    fc.property(given.sources, statuses, statuses, fc.boolean(), (created, first, next, isBound) => {
      const createdCopy = copyOf(syncSpec!, created);
      const { initContainers = [] } = createdCopy.spec;
      const spec = given.kind === pods ? { initContainers, nodeName: isBound ? 'node-1' : undefined } : {};
      const pairWith = (status: typeof first, resourceVersion: string) => ({
        source: edited(created, { metadata: { resourceVersion }, status: status.source }),
        copy: edited(createdCopy, { metadata: { resourceVersion }, spec, status: status.copy }),
      });
      const [before, after] = [pairWith(first, '1'), pairWith(next, '2')];
      fc.pre(planOf(syncSpec!, before).isCopyInSync === true);
      expect(isEqualExceptStatus(before, after)).toBe(true);

      const short = planOf(syncSpec!, { ...after, canSkipTranslation: true });
      expect(outcomeOf(short)).toBe(outcomeOf(planOf(syncSpec!, after)));
      if (short.writes.length > 0) plansWithWrites++;
    }),
    { ...SEEDED, numRuns: 150, maxSkipsPerRun: 10 },
  );
  expect(plansWithWrites).toBeGreaterThan(30);
});

test.each([
  ['source', { spec: { activeDeadlineSeconds: 5 } }],
  ['source', { metadata: { labels: { tier: 'web' } } }],
  ['source', { metadata: { uid: 'new' } }],
  ['source', { metadata: TERMINATING }],
  ['copy', { spec: { nodeName: 'node-1' } }],
  ['copy', { metadata: { annotations: { note: 'edited' } } }],
  ['copy', { metadata: { managedFields: [{ manager: 'kubectl' }] } }],
] as const)('a change of the %s by %j is more than a change of status', (side, change) => {
  const object = edited(objectOf('Pod', { spec: {} }), { metadata: { resourceVersion: '1' } });
  const before = { source: object, copy: object };
  const changed = edited(edited(object, change), { metadata: { resourceVersion: '2' } });
  expect(isEqualExceptStatus(before, { ...before, [side]: changed })).toBe(false);
});

const eventsPod = objectOf('Pod');
const hostPod = objectOf('Pod', { metadata: { uid: 'host-pod', annotations: { 'vcsync.io/uid': 'source-1' } } });
const cache = { counterpartOfCopy: () => ({ source: eventsPod, copy: hostPod, isBlocked: false }) };
const event = fc.record({ count: fc.nat(3), reason: fc.constantFrom('Pulled', 'Started') }).map((fields) =>
  objectOf('Event', {
    metadata: { namespace: 'home' },
    involvedObject: { apiVersion: 'v1', kind: 'Pod', uid: 'host-pod' },
    lastTimestamp: NOW,
    ...fields,
  }),
);
const withData = (kind: string) =>
  fc.tuple(strings, strings).map(([data, labels]) => objectOf(kind, { metadata: { labels }, data }));

test.each([
  { name: 'ConfigMaps', syncSpec: toHost(configMaps, { all: true })[0]!, sources: withData('ConfigMap') },
  { name: 'Secrets', syncSpec: toHost(secrets, { all: true })[0]!, sources: withData('Secret') },
  { name: 'Events', syncSpec: fromHost(events), sources: event },
])('a plan that ends with the write of the copy would be followed by an empty one, for $name', (given) => {
  const { syncSpec, sources } = given;
  const actions = new Set<string>();
  fc.assert(
    fc.property(fc.option(sources), sources, (earlier, source) => {
      const copy = earlier ? copyOf(syncSpec, earlier, { cache }) : undefined;
      const { writes, isCopyWriteLast } = planOf(syncSpec, { source, copy, cache });
      fc.pre(isCopyWriteLast === true);
      const { action, patch } = (writes[0] as any).decision;
      actions.add(action);
      const written = copy ? applyMergePatch(structuredClone(copy), patch.body) : copyOf(syncSpec, source, { cache });
      expect(planOf(syncSpec, { source, copy: written, cache })).toMatchObject({ writes: [], problems: [] });
    }),
    { ...SEEDED, numRuns: 100 },
  );
  expect([...actions].sort()).toEqual(['create', 'patch']);
});

test('the creation of a Pod is followed by another plan, because its status comes back', () => {
  const [source] = fc.sample(pod, { ...SEEDED, numRuns: 1 });
  expect(planOf(toHost(pods)[0]!, { source })).toMatchObject({ writes: [{}], isCopyWriteLast: false });
});
