import { describe, expect, it } from 'vitest';
import { rulesSchema } from '../../src/config/schema.js';
import { configMaps } from '../../src/mirror/kinds/config-data.js';
import { events } from '../../src/mirror/kinds/events.js';
import { services } from '../../src/mirror/kinds/services/services.js';
import { Untranslatable } from '../../src/mirror/untranslatable.js';
import { copyOf, edited, fromHost, NOW, objectOf, summaryOf, TERMINATING, toHost, type Given } from './fixtures.js';

type Case = [what: string, given: Given, expected: unknown[]];

describe('the plain lifecycle', () => {
  const [spec] = toHost(configMaps, { all: true });
  const source = objectOf('ConfigMap', { data: { a: '1' } });
  const copy = copyOf(spec!, source);
  const changed = { ...source, data: { a: '2' } };
  const unmarked = { ...copy, metadata: { namespace: 'home', name: copy.metadata.name } };

  it.each<Case>([
    ['creates a copy that is missing', { source }, ['create copy']],
    ['sends nothing for a copy that is in sync', { source, copy }, []],
    ['patches a copy whose source has changed', { source: changed, copy }, ['patch copy']],
    [
      'links a re-created source to the old copy',
      { source: edited(source, { metadata: { uid: 'new' } }), copy },
      ['patch copy'],
    ],
    ['deletes a copy that has no source', { copy }, ['delete copy']],
    ['does nothing where both are gone', {}, []],
    ['leaves an object that is not ours', { source, other: unmarked }, ['conflict']],
    ['does not delete an object that is not ours', { other: unmarked }, []],
    ['holds a delete under the brake', { copy, brake: { reason: 'set' } }, ['held']],
    ['holds a patch under the brake', { source: changed, copy, brake: { reason: 'set' } }, ['held']],
    ['still creates under the brake', { source, brake: { reason: 'set' } }, ['create copy']],
    ['creates nothing while all writes are stopped', { source, brake: { allWritesHeldReason: 'set' } }, ['held']],
    [
      'waits for a copy that is terminating',
      { source, copy: edited(copy, { metadata: TERMINATING }) },
      [expect.stringContaining('still terminating')],
    ],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(spec!, given)).toEqual(expected);
  });

  it('keeps a copy that has no source under prune: false', () => {
    expect(summaryOf(toHost(configMaps, { all: true, prune: false })[0]!, { copy })).toEqual([]);
  });

  it('reports a status that cannot be translated, and goes on with the other writes', () => {
    const toVirtual = () => {
      throw new Untranslatable('status.name', 'it names an object of the host');
    };
    const updateCopy = () => [
      { on: 'copy', label: 'its size', do: 'update', object: copy, next: { ...copy, size: 1 } },
    ];
    const [odd] = toHost({ ...configMaps, toVirtual, updateCopy }, { all: true });
    expect(summaryOf(odd!, { source, copy })).toEqual(['update copy: its size', 'refused']);
  });

  it('reads before it creates under a name that has no hash', () => {
    const [kept] = toHost(configMaps, { all: true, naming: 'keep' });
    expect(summaryOf(kept!, { source })).toEqual(['read copy']);
    expect(summaryOf(kept!, { source, progress: { hasReadCopy: true } })).toEqual(['create copy']);
  });
});

describe('a Service', () => {
  const [spec] = toHost(services);
  const source = objectOf('Service', { spec: { clusterIP: '10.96.0.5', ports: [{ port: 80 }] } });
  const copy = copyOf(spec!, source);
  const successor = edited(source, { metadata: { uid: 'new' }, spec: { clusterIP: '10.96.0.6' } });
  const cache = { isHeldByCopy: () => true };

  it.each<Case>([
    ['that is re-created with another cluster IP gets a new copy', { source: successor, copy }, ['delete copy']],
    [
      'waits while another copy holds its cluster IP',
      { source, cache },
      [expect.stringContaining('still holds its cluster IP')],
    ],
    ['gives up that wait after 5 s', { source, cache, waitedMs: 5000 }, ['create copy']],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(spec!, given)).toEqual(expected);
  });

  it('keeps the old copy if the host would refuse the new one', () => {
    const refusal = { code: 422, reason: 'Invalid', message: 'no', causes: [] };
    expect(summaryOf(spec!, { source: successor, copy }, refusal)).toEqual(['refused']);
  });

  it('keeps the old copy if a rule says block', () => {
    const rules = rulesSchema.parse({ replaceRules: [{ match: { kind: 'Service' }, strategy: 'block' }] });
    expect(summaryOf(spec!, { source: successor, copy, rules })).not.toContain('delete copy');
  });
});

describe('the appendOnly lifecycle', () => {
  const spec = fromHost(events);
  const pod = objectOf('Pod');
  const hostPod = objectOf('Pod', {
    metadata: { uid: 'host-pod', annotations: { 'vcsync.io/uid': pod.metadata.uid } },
  });
  const cache = { counterpartOfCopy: () => ({ source: pod, copy: hostPod, isBlocked: false }) };
  const source = objectOf('Event', {
    metadata: { namespace: 'home' },
    involvedObject: { apiVersion: 'v1', kind: 'Pod', uid: 'host-pod' },
    reason: 'Pulled',
    lastTimestamp: NOW,
  });
  const copy = copyOf(spec, source, { cache });

  it.each<Case>([
    ["imports an Event about one of the tenant's Pods", { source, cache }, ['create copy']],
    ['imports no Event about another Pod', { source }, []],
    ['imports no Event that is too old', { source: { ...source, lastTimestamp: '2025-01-01T00:00:00Z' }, cache }, []],
    ['follows the count', { source: { ...source, count: 2 }, copy, cache }, ['patch copy']],
    ["keeps the Event once the host's has expired", { copy, cache }, []],
    ['keeps the Event once its Pod is gone', { source, copy }, []],
    ['does not revert an edit', { source, copy: { ...copy, reason: 'Edited' }, cache }, ['drifted']],
  ])('%s', (_, given, expected) => {
    expect(summaryOf(spec, given)).toEqual(expected);
  });
});
