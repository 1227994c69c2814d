// However much a tenant stores or gets wrong, the syncer's memory, its record and its writes stay bounded.
import { randomBytes } from 'node:crypto';
import PQueue from 'p-queue';
import { describe, expect, it } from 'vitest';
import { RecordStore } from '../../src/converge/record/store.js';
import { problem } from '../../src/converge/decide/problems.js';
import { BackoffTracker } from '../../src/converge/backoff-tracker.js';
import { recordProblems } from '../../src/converge/report/reporter.js';
import { systemClock } from '../../src/queue/clock.js';
import { collectionPath } from '../../src/kube/client/urls.js';
import { spawnVcsync } from '../support/program.js';
import { newTenant, useClusters } from '../support/world.js';
import { newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const times = async <T>(count: number, make: (index: number) => Promise<T>) =>
  new PQueue({ concurrency: 16 }).addAll(Array.from({ length: count }, (_, index) => async () => make(index)));
const noise = (characters: number) => randomBytes(characters).toString('base64url').slice(0, characters);

describe('the copies on the host', () => {
  it('are mirrored in a heap that has no room for all the ConfigMaps that Pods mount', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.limits = { bytes: '16Mi' };
    tenant.config.concurrency = 4;
    await times(100, async (index) => tenant.configMap(`c${index}`, { data: { blob: 'x'.repeat(1_000_000) } }));
    const volumes = Array.from({ length: 100 }, (_, index) => ({
      name: `c${index}`,
      configMap: { name: `c${index}` },
    }));
    await tenant.pod('web', { volumes });
    for (const unchanged of [0, 101]) {
      const sync = spawnVcsync(['sync', '-c', await tenant.grantedFile(), '-o', 'json'], {
        NODE_OPTIONS: '--max-old-space-size=128',
      });
      expect(await sync.exited, sync.output.stderr.slice(0, 500)).toBe(0);
      expect(JSON.parse(sync.output.stdout).unchanged).toBe(unchanged);
    }
  });

  it('stop growing at a limit when they outlive their sources, and deletes still make room', async () => {
    const tenant = await newTenant(world);
    tenant.entry.limits = { bytes: '5Mi' };
    tenant.entry.brake = { count: 100 };
    tenant.entry.toHost.configmaps.prune = false;
    for (let round = 0; round < 5; round++) {
      const data = { blob: 'x'.repeat(850_000) };
      const sources = await times(4, async (index) => tenant.configMap(`c${round}-${index}`, { data }));
      await tenant.sync();
      for (const source of sources) await world.virtual.delete(source);
    }
    const source = await tenant.configMap('last');
    expect((await tenant.sync(1)).changes).toMatchObject([{ reason: expect.stringContaining('limits.bytes') }]);
    expect(await world.virtual.events(source)).toHaveLength(1);

    tenant.entry.toHost.configmaps.prune = true;
    await tenant.command('sync');
    await tenant.sync();
    expect(await tenant.copies('cm')).toHaveLength(1);
  });
});

describe('the record', () => {
  it('takes more long refusals than a Secret could hold, in few writes, and a restart repeats none', async () => {
    const tenant = await newWorkloads(world, ['storageclasses']);
    const classes = await times(500, async (index) =>
      tenant.storageClass(`s${index}`, { parameters: { [`${noise(2000)}secretName`]: 'key' } }),
    );
    const { errors, changes } = await tenant.sync(1);
    expect([errors, changes.length]).toEqual([[], 500]);
    const writes = await tenant.writes();
    expect(writes.virtual).toHaveLength(500);
    expect(writes.host.length).toBeLessThan(40);
    await tenant.expectQuietRestart(1);

    await times(500, async (index) => world.virtual.delete(classes[index]));
    await tenant.sync();
    expect((await tenant.writes()).host.length).toBeLessThan(40);
  });

  it('remembers 6,000 verdicts, and announces none that it has no room for', async () => {
    const { name: namespace } = await newTenant(world);
    const announceAll = async (keys: string[]) => {
      const record = new RecordStore(world.host.cluster, { namespace, name: 'record' });
      await record.load();
      let announced = 0;
      const emit = async () => {
        announced++;
        return Promise.resolve();
      };
      const context = { mode: 'execute', record, backoff: new BackoffTracker(systemClock), events: { emit } } as const;
      const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' } };
      for (const key of keys) await recordProblems(key, [problem('refused', key, [], noise(300))], context, pod);
      await record.writeBatch();
      return { announced, isFull: record.isFull };
    };
    const usual = Array.from({ length: 6000 }, (_, index) => `pods/shop/web-${index}`);
    expect(await announceAll(usual)).toEqual({ announced: 6000, isFull: false });
    expect(await announceAll(usual)).toEqual({ announced: 0, isFull: false });

    const long = Array.from({ length: 6000 }, () => `pods/shop/${noise(250)}`);
    const first = await announceAll([...usual, ...long]);
    expect(first.isFull).toBe(true);
    expect(first.announced).toBeLessThan(6000);
    expect(await announceAll([...usual, ...long])).toEqual({ announced: 0, isFull: true });
  });
});

describe('a deeply nested custom resource', () => {
  const lists = (depth: number, leaf = '1') => `${'['.repeat(depth)}${leaf}${']'.repeat(depth)}`;
  const maps = (depth: number, leaf = '1') => `${'{"a":'.repeat(depth)}${leaf}${'}'.repeat(depth)}`;

  it('is refused alone, on either side, and one at the limit is mirrored', async () => {
    const tenant = await newTenant(world);
    const group = `${tenant.name}.example.com`;
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    await world.host.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `trees.${group}` },
      spec: {
        group,
        scope: 'Namespaced',
        names: { plural: 'trees', kind: 'Tree' },
        versions: [{ name: 'v1', served: true, storage: true, schema, subresources: { status: {} } }],
      },
    });
    tenant.entry.toHost = { [`trees.${group}`]: {} };
    await expect.poll(async () => (await tenant.command('sync')).status).toBe(0);
    const resource = { group, version: 'v1', kind: 'Tree', plural: 'trees', namespaced: true };
    // As text, because `JSON.stringify` cannot write such an object either.
    const send = async (side: 'host' | 'virtual', method: string, path: string, body: string) => {
      const answer = await world[side].cluster.open({
        method,
        path: collectionPath(resource, tenant.name) + path,
        body: Buffer.from(body),
        contentType: method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
        attributes: { verb: method, resource: 'trees' },
        isIdempotent: false,
      });
      answer.resume();
    };
    const create = async (name: string, value: string) =>
      send(
        'virtual',
        'POST',
        '',
        `{"apiVersion":"${group}/v1","kind":"Tree","metadata":{"name":"${name}"},"spec":{"value":${value}}}`,
      );
    await create('lists', lists(9000));
    await create('big-number', lists(9000, '12345678901234567'));
    await create('maps', maps(500));
    await create('lists-at-limit', lists(499));
    await create('maps-at-limit', maps(499));
    await create('plain', '1');

    const outcomes = async () =>
      (await tenant.sync(1)).changes.map(({ action, source, reason }: any) =>
        action === 'refused' ? `${source.name}: ${reason}` : `${action} ${source.name}`,
      );
    const refused = (name: string) => expect.stringMatching(`^${name}: .*nested more than 500 levels`);
    expect((await outcomes()).sort()).toEqual([
      refused('big-number'),
      'create lists-at-limit',
      'create maps-at-limit',
      'create plain',
      refused('lists'),
      refused('maps'),
    ]);
    await tenant.expectQuietRestart(1);

    await send('virtual', 'PATCH', '/maps-at-limit', `{"spec":{"value":${maps(499, '2')}}}`);
    const copy = (await world.host.cluster.list(resource)).find(({ metadata }) => metadata.name.startsWith('plain'))!;
    await send('host', 'PATCH', `/${copy.metadata.name}/status`, `{"status":{"value":${lists(9000)}}}`);
    expect(await outcomes()).toEqual(expect.arrayContaining(['patch maps-at-limit', refused('plain')]));
    await tenant.expectQuietRestart(1);
  });
});
