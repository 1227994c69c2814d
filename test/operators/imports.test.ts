import { beforeAll, describe, expect, it } from 'vitest';
import { NO_WRITES, useClusters } from '../support/world.js';
import { installCrds, newOperatorTenant, ownedBy } from './fixtures.js';

const world = useClusters({ host: {}, virtual: {} });
const OWNER = 'cert-manager.io/certificate-name';
const mounting = (secretName: string) => ({ volumes: [{ name: 'tls', secret: { secretName } }] });

beforeAll(async () => Promise.all([installCrds(world.host), installCrds(world.virtual)]));

describe('under translated names', () => {
  it('imports the Secret, follows it, reverts edits, and deletes the import with its last referrer', async () => {
    const { host, virtual } = world;
    const tenant = await newOperatorTenant(world, 'cert-manager');
    const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
    const pod = await tenant.pod('web', mounting('tls'));
    const first = await tenant.run();
    const { secretName } = (await tenant.awaitCopy(certificate)).spec;
    expect((await tenant.awaitCopy(pod)).spec.volumes[0].secret.secretName).toBe(secretName);
    const waiting = "waiting for the host's operator to create the Secret tls";
    expect((await tenant.command('status')).stdout).toContain(waiting);
    expect((await tenant.command('explain', 'certificates', `${tenant.name}/shop`)).stdout).toContain(waiting);

    const original = await tenant.hostSecret(secretName);
    await expect.poll(async () => tenant.valueOf('tls')).toBe('first-value');
    await host.patch(original, { stringData: { key: 'second-value' } });
    await expect.poll(async () => tenant.valueOf('tls')).toBe('second-value');
    const imported = await tenant.imported('tls');
    await virtual.patch(imported, { data: { key: btoa('edited'), extra: btoa('added') } });
    await expect.poll(async () => (await tenant.imported('tls')).data).toEqual({ key: btoa('second-value') });
    const explained = await tenant.command('explain', 'secrets', `${tenant.name}/tls`, '-o', 'json');
    expect(explained.json).toMatchObject({ state: 'inSync', source: { name: secretName, cluster: 'host' } });
    await first.stop('SIGKILL');
    expect(JSON.stringify(first.logs())).not.toMatch(new RegExp(`-value|${btoa('second-value')}`));
    expect((await tenant.writes()).host.filter((write) => write.includes(secretName))).toEqual([]);

    await tenant.run();
    expect(await tenant.writes()).toEqual(NO_WRITES);
    const second = await tenant.custom('Certificate', 'twin', { secretName: 'tls' });
    await tenant.awaitCopy(second);
    await virtual.delete(certificate);
    const marks = async () => (await tenant.imported('tls')).metadata;
    await expect.poll(async () => (await marks()).annotations['vcsync.io/referrer']).toMatch(/twin$/);
    expect((await marks()).uid).toBe(imported.metadata.uid);
    await virtual.patch(second, { spec: { secretName: 'other' } });
    await expect.poll(async () => tenant.imported('tls')).toBeUndefined();
    expect((await host.read(original)).metadata.uid).toBe(original.metadata.uid);
  });

  it('plans an import, follows a re-created original, and leaves the original at teardown', async () => {
    const { host, virtual } = world;
    const tenant = await newOperatorTenant(world, 'external-secrets');
    Object.assign(tenant.entry, {
      preset: 'none',
      toHost: { 'externalsecrets.external-secrets.io': tenant.entry.toHost['externalsecrets.external-secrets.io'] },
    });
    const annotations = { 'replicator.v1.mittwald.de/replicate-from': 'platform/root' };
    const source = await tenant.custom('ExternalSecret', 'db', {}, { annotations, labels: { owner: 'helm' } });
    await tenant.sync();
    const copy = await tenant.copyOf(source);
    expect(JSON.stringify([copy.metadata.labels, copy.metadata.annotations])).not.toMatch(/helm|platform\/root/);
    // The operator passes the copy's labels and annotations on.
    const inherited = { labels: copy.metadata.labels, annotations: copy.metadata.annotations };
    const original = await tenant.hostSecret(copy.spec.target.name, inherited);
    const plan = await tenant.command('plan');
    expect(plan.stdout).toContain(`create Secret ${tenant.name}/${copy.spec.target.name} → ${tenant.name}/db`);
    expect(plan.stdout).not.toContain('first-value');
    await tenant.sync();
    expect(JSON.stringify((await tenant.imported('db')).metadata)).not.toMatch(/nested\.|vcsync.io\/tenant/);
    await tenant.expectQuietRestart();
    expect((await tenant.command('check')).stdout).not.toMatch(/secrets/);

    await host.delete(original);
    const next = await tenant.hostSecret(copy.spec.target.name, {}, { type: 'example.com/other', immutable: true });
    await tenant.sync();
    expect((await tenant.imported('db')).type).toBe('example.com/other');
    await host.delete(next);
    await tenant.sync();
    expect(await tenant.imported('db')).toBeUndefined();

    const last = await tenant.hostSecret(copy.spec.target.name, inherited);
    await tenant.sync();
    await virtual.delete(source);
    await tenant.sync();
    expect(await tenant.imported('db')).toBeUndefined();
    expect((await tenant.command('teardown', '--tenant', tenant.name, '--yes')).status).toBe(0);
    expect(await host.read(last)).toBeDefined();
  });

  it('deletes no import because a list lacks its referrer or its original', async () => {
    const tenant = await newOperatorTenant(world, 'cert-manager');
    const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
    await tenant.sync();
    await tenant.hostSecret((await tenant.copyOf(certificate)).spec.secretName);
    await tenant.sync();
    const { uid } = (await tenant.imported('tls')).metadata;
    for (const [side, resource] of [
      ['host', 'secrets'],
      ['virtual', 'certificates'],
    ] as const) {
      const proxy = await tenant.proxy(side);
      const { metadata } = await world[side].createNamespace(`${tenant.name}-revision`);
      const body = {
        kind: 'List',
        apiVersion: 'v1',
        metadata: { resourceVersion: metadata.resourceVersion },
        items: [],
      };
      proxy.on((one) => one.verb === 'list' && one.resource === resource && !one.query.fieldSelector, { body });
      const running = await tenant.start();
      // Repeated live reads show that a planned delete has been given up.
      await expect
        .poll(
          () =>
            proxy.requests((one) => one.verb === 'get' && one.resource === resource && !one.name?.startsWith('vcsync.'))
              .length,
        )
        .toBeGreaterThan(3);
      await running.stop('SIGKILL');
      proxy.heal();
      expect((await tenant.imported('tls'))?.metadata.uid).toBe(uid);
    }
  });

  it("leaves the tenant's own Secret, reports it, and imports once it is gone", async () => {
    const tenant = await newOperatorTenant(world, 'cert-manager');
    const own = await tenant.secret('tls', { stringData: { key: 'own' } });
    const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
    await tenant.secret('mounted');
    const pod = await tenant.pod('web', mounting('mounted'));
    await tenant.run();
    await tenant.hostSecret((await tenant.awaitCopy(certificate)).spec.secretName);
    await expect.poll(async () => (await tenant.reasons(certificate)).join()).toContain('has its own Secret tls');
    expect(await tenant.valueOf('tls')).toBe('own');
    await world.virtual.delete(own);
    await expect.poll(async () => tenant.valueOf('tls')).toBe('first-value');

    await tenant.awaitCopy(pod);
    const overwriting = await tenant.custom('Certificate', 'second', { secretName: 'mounted' });
    await expect.poll(async () => (await tenant.reasons(overwriting)).join()).toContain('would overwrite it');
    expect(await tenant.copyOf(overwriting)).toBeUndefined();
  });
});

describe('under plain names', () => {
  it('imports only what is tied to the copy, and keeps the operator away from other Secrets', async () => {
    const { host } = world;
    const tenant = await newOperatorTenant(world, 'cert-manager', 'keep');
    const ask = async (id: string, secretName = id) => tenant.custom('Certificate', id, { secretName });
    await tenant.hostSecret('platform');
    await tenant.hostSecret('chart', { labels: { 'vcsync.io/release': 'a' }, annotations: { [OWNER]: 'chart' } });
    const refused = [await ask('platform'), await ask('chart'), await ask('record', `vcsync.tenant.${tenant.name}`)];
    const [, owned] = [await ask('annotated'), await ask('owned'), await ask('untied'), await ask('token')];
    await tenant.secret('platform', {
      metadata: {
        labels: { 'vcsync.io/imported': tenant.name, 'vcsync.io/purpose': 'operator' },
        annotations: { 'vcsync.io/imported-as': `v1 ${tenant.name}/platform`, 'vcsync.io/referrer': 'v1 pods/../x' },
      },
    });
    const invalid = [
      await tenant.custom('Certificate', 'bad-namespace', { secretName: 'platform', namespace: 'X_' }),
      await ask('bad-name', 'Platform_'),
    ];
    await tenant.pod('web', mounting('annotated'));
    await tenant.sync(1);
    for (const source of refused) {
      expect(await tenant.copyOf(source)).toBeUndefined();
      expect((await tenant.reasons(source)).join()).toContain('choose another name');
    }
    for (const source of invalid) {
      expect(await tenant.copyOf(source)).toBeUndefined();
      expect((await tenant.reasons(source)).join()).toContain('invalid; use at most');
    }

    const copy = await tenant.copyOf(owned);
    await tenant.hostSecret('annotated', { annotations: { [OWNER]: 'annotated' } });
    await tenant.hostSecret('owned', { ownerReferences: ownedBy(copy) });
    await tenant.hostSecret('untied', { ownerReferences: ownedBy(copy), annotations: { [OWNER]: 'owned' } });
    const annotations = { [OWNER]: 'token', 'kubernetes.io/service-account.name': 'default' };
    await tenant.hostSecret('token', { annotations }, { type: 'kubernetes.io/service-account-token' });
    await tenant.sync(1);
    const names = (await world.virtual.list('secrets', tenant.name)).map(({ metadata }) => metadata.name);
    expect(names).toEqual(['annotated', 'owned']);
    expect((await host.get('secrets', tenant.name, 'annotated')).metadata.labels).toBeUndefined();
    await tenant.expectQuietRestart(1);
  });
});

it('imports a ConfigMap, and the Secret that an Ingress asks for', async () => {
  const { host, virtual } = world;
  const tenant = await newOperatorTenant(world, 'cert-manager');
  const { name, entry, selector } = tenant;
  const fromHost = (path: string, resource: string) => [{ path, resource, direction: 'fromHost' }];
  entry.toHost['certificates.cert-manager.io'].references = fromHost('spec.bundleName', 'configmaps');
  entry.toHost.ingresses = { selector, references: fromHost('spec.tls[*].secretName', 'secrets') };
  const certificate = await tenant.custom('Certificate', 'shop', { bundleName: 'ca' });
  const spec = { tls: [{ secretName: 'tls' }], defaultBackend: { service: { name: 'web', port: { number: 80 } } } };
  const ingress = await tenant.make({
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { name: 'web' },
    spec,
  });
  await tenant.sync();
  const metadata = { namespace: name, name: (await tenant.copyOf(certificate)).spec.bundleName };
  await host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { ca: 'text' } });
  await tenant.hostSecret((await tenant.copyOf(ingress)).spec.tls[0].secretName);
  await tenant.sync();
  expect((await virtual.get('configmaps', name, 'ca')).data).toEqual({ ca: 'text' });
  expect(await tenant.valueOf('tls')).toBe('first-value');
  expect(await tenant.copies('secrets')).toEqual([]);
  await tenant.expectQuietRestart();
});

it('tells the referrer why its import is refused', async () => {
  const tenant = await newOperatorTenant(world, 'cert-manager');
  const hard = { secrets: '0' };
  const quota = await tenant.make({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'none' },
    spec: { hard },
  });
  await world.virtual.setStatus(quota, { hard, used: hard });
  const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
  const running = await tenant.run();
  await tenant.hostSecret((await tenant.awaitCopy(certificate)).spec.secretName);
  await expect
    .poll(async () => (await tenant.reasons(certificate)).join())
    .toMatch(/cannot be imported as tls: .*exceeded quota/);
  await running.stop('SIGKILL');
});

describe('with two kinds of referrers', () => {
  async function newTenantWithImport() {
    const tenant = await newOperatorTenant(world, 'cert-manager');
    const references = [{ path: 'spec.target.name', resource: 'secrets', direction: 'fromHost' }];
    tenant.entry.toHost['externalsecrets.external-secrets.io'] = { selector: tenant.selector, references };
    const certificate = await tenant.custom('Certificate', 'shop', { secretName: 'tls' });
    await tenant.sync();
    const original = await tenant.hostSecret((await tenant.copyOf(certificate)).spec.secretName);
    await tenant.sync();
    return { tenant, certificate, original, uid: (await tenant.imported('tls')).metadata.uid };
  }

  it('keeps an import whose kind of referrer is no longer configured, until the other kind asks for it', async () => {
    const { tenant, original, uid } = await newTenantWithImport();
    tenant.entry.toHost['certificates.cert-manager.io'].references = [{ path: 'spec.secretName', resource: 'secrets' }];
    await tenant.sync();
    expect((await tenant.imported('tls'))?.metadata.uid).toBe(uid);
    await tenant.expectQuietRestart();
    await tenant.custom('ExternalSecret', 'db', { target: { name: 'tls' } });
    await world.host.patch(original, { stringData: { key: 'second-value' } });
    await tenant.sync();
    expect(await tenant.valueOf('tls')).toBe('second-value');
  });

  it("deletes no import at a Pod's reference while one kind cannot be listed", async () => {
    const { tenant, certificate, uid } = await newTenantWithImport();
    await tenant.custom('ExternalSecret', 'db', { target: { name: 'tls' } });
    await world.virtual.delete(certificate);
    const proxy = await tenant.proxy('virtual');
    proxy.on((one) => one.resource === 'externalsecrets', { status: 500 });
    await tenant.start();
    await tenant.awaitCopy(await tenant.pod('first'));
    await tenant.awaitCopy(await tenant.pod('web', mounting('tls')));
    proxy.heal();
    const marks = async () => (await tenant.imported('tls'))?.metadata;
    await expect.poll(async () => (await marks())?.annotations['vcsync.io/referrer']).toMatch(/db$/);
    expect((await marks()).uid).toBe(uid);
  });
});

it('exits 2 with the line for a resource that cannot be imported', async () => {
  const tenant = await newOperatorTenant(world, 'cert-manager');
  tenant.entry.toHost['certificates.cert-manager.io'].references[0].resource = 'services';
  tenant.useHostAdmin();
  const { status, stderr } = await tenant.command('sync');
  expect(status).toBe(2);
  expect(stderr).toMatch(/\.json:\d+.*has a reference to services with direction: fromHost/);
});
