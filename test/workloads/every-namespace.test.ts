import { describe, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { newTenant, NO_WRITES, uniqueName, useClusters, type Tenant } from '../support/world.js';
import { hasHostNamespaces, newWorkloads } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });

const encoded = (text: string) => Buffer.from(text).toString('base64');
const secret = (namespace: string, name: string, value: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name },
  data: { key: encoded(value) },
});

/** Imports a new Secret of the host as `pull` into the namespaces that `namespace` creates. */
async function share({ name, entry }: Tenant) {
  const namespaceSelector = { matchLabels: { shares: name } };
  entry.fromHost = { secrets: { mappings: { [`${name}/login`]: '*/pull' }, namespaceSelector } };
  const copyIn = async (id: string) => world.virtual.get('secrets', `${name}-${id}`, 'pull');
  return {
    original: await world.host.create(secret(name, 'login', 'first-password')),
    namespace: async (id: string) => world.virtual.createNamespace(`${name}-${id}`, { shares: name, case: name }),
    copyIn,
    valuesIn: async (...ids: string[]) =>
      Promise.all(ids.map(copyIn)).then((copies) =>
        copies.map((copy) => copy && Buffer.from(copy.data.key, 'base64').toString()),
      ),
  };
}

const complaints = (run: { logs: () => any[] }) => run.logs().filter(({ level }) => level !== 'info');

describe('an import into every namespace', () => {
  it("follows the namespaces and the host's object with one watch, and restarts without a write", async () => {
    const tenant = await newTenant(world);
    const { original, namespace, copyIn, valuesIn } = await share(tenant);
    const proxy = await tenant.proxy('host');
    const [a] = await Promise.all([namespace('a'), namespace('b')]);
    const first = await tenant.run();
    await namespace('c');
    await expect.poll(async () => valuesIn('a', 'b', 'c')).toEqual(Array(3).fill('first-password'));
    expect(await world.virtual.get('secrets', tenant.name, 'pull')).toBeUndefined();
    expect(proxy.openWatches(({ query }) => query.fieldSelector === 'metadata.name=login')).toHaveLength(1);

    await tenant.writes();
    await world.host.patch(original, { data: { key: encoded('second-password') } });
    await expect.poll(async () => valuesIn('a', 'b', 'c')).toEqual(Array(3).fill('second-password'));
    await expect
      .poll(async () => (await world.virtual.writes(tenant.name)).slice(3))
      .toEqual(Array(3).fill('patch secrets pull'));
    await world.virtual.patch(await copyIn('b'), { data: { key: encoded('edited') } });
    await world.virtual.delete(await copyIn('c'));
    await world.virtual.patch(a, { metadata: { labels: { shares: null } } });
    await expect.poll(async () => valuesIn('a', 'b', 'c')).toEqual([undefined, 'second-password', 'second-password']);

    await first.stop('SIGKILL');
    await tenant.expectQuietRestart();
    const second = await tenant.run();
    await world.host.delete(original);
    await expect.poll(async () => valuesIn('b', 'c')).toEqual([undefined, undefined]);
    const output = first.output.stderr + second.output.stderr;
    expect([output.includes('-password'), output.includes(encoded('second-password'))]).toEqual([false, false]);
    expect([first, second].flatMap(complaints).filter(({ level }) => level === 'error')).toEqual([]);
  });

  it("leaves the tenant's own object, tells the tenant once, and appears when that object is deleted", async () => {
    const tenant = await newTenant(world);
    const { namespace, copyIn, valuesIn } = await share(tenant);
    await Promise.all([namespace('a'), namespace('b')]);
    const earlier = await world.virtual.create(secret(`${tenant.name}-a`, 'pull', 'own'));
    const first = await tenant.run();
    const imported = await copyIn('b');
    const resource = await world.virtual.discovery.resource('secrets');
    const later = await world.virtual.cluster.update(resource, secret(`${tenant.name}-b`, 'pull', 'own'));
    // The marks of an import do not count in another namespace.
    const { labels, annotations } = imported.metadata;
    const moved = await world.virtual.create({
      ...imported,
      metadata: { namespace: tenant.name, name: 'pull', labels, annotations },
    });
    for (const own of [earlier, later])
      await expect.poll(async () => world.virtual.events(own)).toMatchObject([{ reason: 'Conflict', count: 1 }]);
    await expect.poll(() => complaints(first).length).toBe(2);
    await first.stop('SIGTERM');
    await tenant.expectQuietRestart(3);
    const { kinds } = (await tenant.command('status', '-o', 'json')).json.tenants[0];
    expect(kinds).toMatchObject([{ kind: 'Secret', direction: 'fromHost', blocked: 2 }]);

    await tenant.run();
    await world.virtual.delete(earlier);
    await expect.poll(async () => valuesIn('a', 'b')).toEqual(['first-password', 'own']);
    expect(await world.virtual.read(moved)).toEqual(moved);
  });

  it('deletes nothing unless live reads of both clusters confirm it', async () => {
    const tenant = await newTenant(world);
    const { namespace, original, valuesIn } = await share(tenant);
    const a = await namespace('a');
    await tenant.sync();
    const [host, virtual] = [await tenant.proxy('host'), await tenant.proxy('virtual')];
    const { resourceVersion } = a.metadata;
    const emptyList = { apiVersion: 'v1', kind: 'List', metadata: { resourceVersion }, items: [] };
    virtual.on(
      ({ verb, resource, query }) =>
        verb === 'list' && resource === 'namespaces' && query.limit !== '1' && !query.fieldSelector,
      { body: emptyList },
    );
    await tenant.writes();
    expect((await tenant.sync(1)).errors.join()).toContain('disagrees with a live read');
    expect(await tenant.writes()).toEqual(NO_WRITES);
    virtual.heal();

    await world.host.delete(original);
    const denial = host.on({ verb: 'get', name: 'login' }, { status: 403 });
    await tenant.sync(1);
    expect([await valuesIn('a'), (await tenant.writes()).virtual]).toEqual([
      ['first-password'],
      [expect.stringMatching(/^create events /)],
    ]);
    denial.release();
    await tenant.sync();
    expect(await valuesIn('a')).toEqual([undefined]);
  });

  it('sends no write to a terminating namespace', async () => {
    const tenant = await newTenant(world);
    const { namespace, copyIn, valuesIn } = await share(tenant);
    const a = await namespace('a');
    await tenant.sync();
    for (const one of [a, await namespace('b')]) await world.virtual.delete(one);
    await tenant.writes();
    const run = await tenant.run();
    await world.virtual.delete(await copyIn('a'));
    await namespace('c');
    await expect.poll(async () => valuesIn('a', 'b', 'c')).toEqual([undefined, undefined, 'first-password']);
    await run.stop('SIGTERM');
    expect([(await tenant.writes()).virtual, complaints(run)]).toEqual([['create secrets pull'], []]);
  });

  it('is on the host before a Pod that is created together with its namespace', async () => {
    const tenant = await newWorkloads(world);
    const { namespace, copyIn } = await share(tenant);
    const proxy = await tenant.proxy('virtual');
    await tenant.run();
    const importing = proxy.hold({ verb: 'create', resource: 'secrets' });
    const { name } = (await namespace('a')).metadata;
    await world.virtual.create({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { namespace: name, name: 'default' },
    });
    if (hasHostNamespaces()) {
      // This host has no controller to create the ServiceAccount.
      const metadata = { namespace: `${tenant.name}-${name}`, name: 'default' };
      await expect
        .poll(async () => world.host.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata }))
        .toBeDefined();
    }
    const spec = { automountServiceAccountToken: false };
    const volumes = [{ name: 'login', secret: { secretName: 'pull', optional: true } }];
    const pod = await tenant.pod(
      'user',
      { ...spec, imagePullSecrets: [{ name: 'pull' }], volumes },
      { namespace: name },
    );
    await tenant.awaitCopy(await tenant.pod('later', spec, { namespace: name }));
    expect(await tenant.copyOf(pod)).toBeUndefined();
    importing.release();

    const onHost = await tenant.awaitCopy(pod);
    const mirrored = await tenant.copyOf(await copyIn('a'));
    expect([onHost.spec.imagePullSecrets[0].name, onHost.spec.volumes[0].secret.secretName, mirrored.data]).toEqual([
      mirrored.metadata.name,
      mirrored.metadata.name,
      { key: encoded('first-password') },
    ]);
    expect(Number(mirrored.metadata.resourceVersion)).toBeLessThan(Number(onHost.metadata.resourceVersion));
  });

  it('keeps its copies when the mapping changes, and gives way to a mapping for one namespace', async () => {
    const tenant = await newTenant(world);
    const { name, entry } = tenant;
    const { namespace, copyIn, valuesIn } = await share(tenant);
    await Promise.all([namespace('a'), namespace('b'), world.host.create(secret(name, 'pull', 'other'))]);
    const { secrets } = entry.fromHost;
    entry.fromHost = { secrets: { mappings: { [`${name}/login`]: `${name}-a/pull` } } };
    await tenant.sync();
    const { uid } = (await copyIn('a')).metadata;
    entry.fromHost = { secrets };
    await tenant.sync();
    secrets.mappings = { [`${name}/pull`]: '*/*' };
    await tenant.sync();
    expect([await valuesIn('a', 'b'), (await copyIn('a')).metadata.uid]).toEqual([['other', 'other'], uid]);

    secrets.mappings[`${name}/login`] = `${name}-b/pull`;
    await tenant.run();
    await expect.poll(async () => valuesIn('a', 'b')).toEqual(['other', 'first-password']);
  });

  it('is covered by plan, explain, check and teardown, for a ConfigMap too', async () => {
    const tenant = await newTenant(world);
    const { name, entry } = tenant;
    const { namespace, valuesIn } = await share(tenant);
    entry.fromHost.configmaps = { ...entry.fromHost.secrets, mappings: { [`${name}/ca`]: '*/*' } };
    await world.host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: name, name: 'ca' } });
    await namespace('a');
    const plan = await tenant.command('plan', '-o', 'json');
    expect(plan.json.changes).toMatchObject([
      { action: 'create', target: { namespace: `${name}-a`, name: 'ca' } },
      { action: 'create', target: { namespace: `${name}-a`, name: 'pull' } },
    ]);
    expect([plan.stdout.includes(encoded('first-password')), await valuesIn('a')]).toEqual([false, [undefined]]);
    await tenant.sync();
    const explained = await tenant.command('explain', 'secret', `${name}-a/pull`, '-o', 'json');
    expect(explained.json.source).toEqual({ kind: 'Secret', namespace: name, name: 'login', cluster: 'host' });
    const check = await tenant.command('check');
    expect(check.status, check.stdout).toBe(0);
    const teardown = await tenant.command('teardown', '--tenant', name, '--yes');
    expect([teardown.status, await valuesIn('a')], teardown.stderr).toEqual([0, ['first-password']]);
  });

  it.each([
    ['secrets', ["a/x: '*/pull'", "b/pull: '*/*'"], 10, 'gives the name pull in every namespace, and so does a/x'],
    ['secrets', ["a/*: '*/*'"], 9, 'cannot import many objects into every namespace'],
    ['secrets', ["'*/x': a/x"], 9, 'cannot read from every namespace of the host'],
    ['secrets', ["a/x: 'team-*/x'"], 9, 'must be NAMESPACE/NAME'],
    ['secrets', ['a/x: */x'], 9, ''],
    ['secrets', ['a/x: b/x', '<namespaceSelector: {}'], 10, 'applies only to a mapping into every namespace'],
    ['secrets', ["a/x: '*/x'", '<all: false'], 10, 'cannot be false'],
    ['configmaps', ["a/x: '*/kube-root-ca.crt'"], 7, 'Kubernetes writes a ConfigMap of that name'],
  ])('exits 2 with the line for %s with %j', async (resource, lines, line, message) => {
    const text = [
      'apiVersion: vcsync.io/v1alpha1',
      'kind: Config',
      'tenants:',
      '  - name: t',
      '    <<: { hostNamespace: t, preset: none, kubeconfig: virtual.kubeconfig, host: { kubeconfig: host.kubeconfig } }',
      '    fromHost:',
      `      ${resource}:`,
      '        mappings:',
      ...lines.map((one) => (one.startsWith('<') ? `        ${one.slice(1)}` : `          ${one}`)),
    ].join('\n');
    const file = world.sandbox.addFile(`${uniqueName('bad')}.yaml`, text);
    const { status, stderr } = await vcsync(['plan', '-c', file]);
    expect([status, stderr]).toEqual([2, expect.stringContaining(`${file}:${line}:`)]);
    expect(stderr).toContain(message);
  });
});
