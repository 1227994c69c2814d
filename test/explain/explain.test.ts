// `vcsync explain` tells what became of one object.
import { describe, expect, it } from 'vitest';
import { fieldChanges } from '../../src/commands/explain/field-changes.js';
import { explanationSchema } from '../../src/commands/explain/schema.js';
import { NO_WRITES, useClusters, type Tenant } from '../support/world.js';
import { bind, newWorkloads } from '../workloads/fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

async function explain(tenant: Tenant, resource: string, name: string, status = 0) {
  const result = await tenant.command('explain', resource, name.replace('~', tenant.name), '-o', 'json');
  expect(result.status, result.stderr).toBe(status);
  return explanationSchema.parse(result.json);
}

const field = (name: string, handling: string, reason: string, rest = {}) =>
  expect.objectContaining({ field: name, handling, reason: expect.stringContaining(reason), ...rest });

describe('the fields that differ between a source and its copy', () => {
  const object = ({ metadata, ...rest }: any) => ({ apiVersion: 'v1', kind: 'A', metadata: { ...metadata }, ...rest });
  const [a, b] = [{ name: 'a' }, { name: 'b' }];
  it.each([
    ['an empty value and an absent one', { x: {}, y: [] }, {}, []],
    ['names, marks and status', { status: a }, { metadata: { ...b, labels: { 'vcsync.io/tenant': 'a' } } }, []],
    ['a key with a dot', { x: { 'a.b': 1 } }, { x: { 'a.b': 2 } }, [['x["a.b"]', 1, 2]]],
    ['a dropped item', { x: [1, 2, 3] }, { x: [1, 3] }, [['x[1]', 2, undefined]]],
    ['an added item, by its name', { x: [a] }, { x: [{ ...b, value: 'v' }, a] }, [['x', undefined, ['b']]]],
    ['a renamed item', { x: [a] }, { x: [b] }, [['x[0].name', 'a', 'b']]],
    ['a changed item that has moved', { x: [a, b] }, { x: [{ ...b, y: 1 }, a] }, [['x[1].y', undefined, 1]]],
  ])('for %s', (_, source, copy, expected) => {
    expect(fieldChanges(object(source), object(copy)).map(({ field, from, to }) => [field, from, to])).toEqual(
      expected,
    );
  });
});

describe('explain', () => {
  it('follows a Pod from before it has a copy until it is deleted, and plans no other object', async () => {
    const tenant = await newWorkloads(world);
    tenant.entry.toHost.pods.patches = [{ path: 'metadata.labels.tier', set: 'gold' }];
    await tenant.configMap('settings');
    const volumes = ['settings', 'absent'].map((name) => ({ name, configMap: { name } }));
    const pod = await tenant.pod('web', { volumes, tolerations: [{ key: 'gpu', operator: 'Exists' }] });
    await tenant.pod('agent', { hostNetwork: true, nodeName: 'node-1' });
    await tenant.pod('other');

    const before = await explain(tenant, 'po', '~/web');
    expect(before).toMatchObject({ state: 'pending', copy: { exists: false } });
    expect(before.waitsFor).toEqual(['the ConfigMap settings has no copy yet']);
    expect((await explain(tenant, 'Pod', '~/agent')).fields).toEqual([
      field('spec.hostNetwork', 'refused', 'isolation.allow.privileged'),
      field('spec.nodeName', 'refused', 'isolation.allow.nodeName'),
    ]);
    const { host, virtual } = await tenant.writes();
    expect([host.map((write) => write.replace(/-t-.*/, '')).sort(), virtual]).toEqual([
      ['dry create pods web', 'dry create secrets tokens-web'],
      [],
    ]);

    await tenant.sync(1);
    const copy = await tenant.copyOf(pod);
    await bind(world.host, copy);
    const state = { waiting: { reason: 'CrashLoopBackOff' } };
    await world.host.setStatus(copy, { containerStatuses: [{ name: 'app', image: 'app:1', state }] });
    await tenant.sync(1);
    await tenant.writes();
    const after = await explain(tenant, 'pods.v1', '~/web');
    expect(await tenant.writes()).toEqual(NO_WRITES);
    expect(after).toMatchObject({
      state: 'inSync',
      copy: { name: copy.metadata.name, exists: true },
      health: { state: 'unhealthy', reason: 'container app is in CrashLoopBackOff' },
      waitsFor: [],
      companions: [{ purpose: 'tokens', state: 'inSync' }],
    });
    expect(after.references.slice(0, 2).map(({ state }) => state)).toEqual(['mirrored', 'missing']);
    expect(after.fields).toEqual(
      expect.arrayContaining([
        field('spec.tolerations[0]', 'dropped', 'isolation.allow.tolerations'),
        field('spec.volumes[0].configMap.name', 'translated', 'copy', { to: copy.spec.volumes[0].configMap.name }),
        field('metadata.labels.tier', 'added', 'toHost.pods.patches'),
      ]),
    );
    expect(after.fields.filter(({ reason }) => /translation of|created now/.test(reason))).toEqual([]);
    const { data } = await world.host.get('secrets', tenant.name, after.companions[0]!.name);
    expect(JSON.stringify(after)).not.toMatch(new RegExp(`eyJ|${String(Object.values(data)[0]).slice(0, 20)}`));

    // The copy keeps what it was created with.
    tenant.entry.isolation = { allow: { tolerations: ['gpu'] } };
    const { stdout } = await tenant.command('explain', 'pod', `${tenant.name}/web`);
    expect(stdout).toMatch(/created now would differ.*\n +dropped +spec.tolerations\[0\]/);
    expect(stdout).toContain('Health:  unhealthy: container app is in CrashLoopBackOff');

    await world.virtual.delete(pod, 0);
    expect(await explain(tenant, 'pod', '~/web', 1)).toMatchObject({
      state: 'notFound',
      copy: { exists: true },
      notes: [expect.stringContaining('will delete the copy')],
    });
  });

  it('hides the values of a Secret, both its own and those of a patch', async () => {
    const tenant = await newWorkloads(world);
    const base64 = (text: string) => Buffer.from(text).toString('base64');
    const patches = [
      { path: 'data.extra', set: base64('from-a-patch') },
      { path: 'data.gone', remove: true },
    ];
    tenant.entry.toHost.secrets = { selector: tenant.selector, patches };
    const secret = await tenant.secret('db', { stringData: { password: 'first-value', gone: 'dropped-value' } });
    await tenant.sync();
    await world.virtual.patch(secret, { stringData: { password: 'second-value' } });
    const json = await explain(tenant, 'secret', '~/db');
    expect(json.differences).toEqual([{ field: 'data.password', before: '(hidden)', after: '(hidden)' }]);
    expect(json.fields).toEqual([
      field('data.gone', 'dropped', 'patches', { from: '(hidden)' }),
      field('data.extra', 'added', 'patches', { to: '(hidden)' }),
    ]);
    const output = JSON.stringify(json) + (await tenant.command('explain', 'secret', `${tenant.name}/db`)).stdout;
    const values = ['from-a-patch', 'first-value', 'second-value', 'dropped-value'];
    expect([...values, ...values.map(base64)].filter((value) => output.includes(value))).toEqual([]);
  });

  it('says why an object has no copy, or where it came from', async () => {
    const tenant = await newWorkloads(world);
    const { name, selector } = tenant;
    tenant.entry.fromHost = { storageclasses: { selector } };
    const metadata = { name, labels: { case: name } };
    await world.host.create({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata, provisioner: 'a.b/c' });
    await tenant.configMap('unused');
    await tenant.service('unselected', {}, { labels: { case: 'other' } });
    await tenant.make({ apiVersion: 'v1', kind: 'Endpoints', metadata: { name: 'no-service' } });
    await tenant.make({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'web' } });
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'app', image: 'app:1' }] } };
    await tenant.make({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'once' }, spec: { template } });
    await tenant.sync();
    for (const [resource, object, state, reason] of [
      ['cm', '~/unused', 'notReferenced', 'toHost.configmaps.all'],
      ['svc', '~/unselected', 'notSelected', 'toHost.services.selector'],
      ['ep', '~/no-service', 'noCopy', 'no selector'],
      ['pdb', '~/web', 'notMirrored', 'tenant.toHost.poddisruptionbudgets'],
      ['jobs.batch', '~/once', 'notMirrored', 'makes its Pods'],
      ['job', 'once', 'notFound', `did you mean ${name}/once?`],
    ] as const) {
      const explanation = await explain(tenant, resource, object, Number(state === 'notFound'));
      expect(explanation).toMatchObject({ state, reason: expect.stringContaining(reason) });
    }
    expect(await explain(tenant, 'sc', name)).toMatchObject({ state: 'inSync', source: { cluster: 'host', name } });

    const complaint = async (...operands: string[]) => {
      const { status, stderr } = await tenant.command('explain', ...operands);
      return `${status} ${stderr}`;
    };
    expect(await complaint('podz', 'a')).toMatch(/^2 .*did you mean "pods"/);
    expect(await complaint('sc', 'a/b')).toMatch(/^2 .*have no namespace/);
    expect(await complaint('pod', 'a/b/c')).toMatch(/^2 .*NAMESPACE\/NAME/);
    tenant.config.tenants.push({ ...tenant.entry, name: `${name}-2`, hostNamespace: 'default' });
    expect(await complaint('pod', 'a')).toMatch(/^2 .*--tenant/);
    expect(await complaint('job', `${name}/once`, '--tenant', name)).toBe('0 ');
  });
});
