import { afterAll, beforeAll, expect, inject, it } from 'vitest';
import {
  fetchIn,
  newNamespace,
  pod,
  podSpec,
  server,
  service,
  statefulSet,
  statusWithToken,
  WITH_NODE,
  workload,
} from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';
import { tenantNamed, uniqueName } from './tenant.js';
import { kubectlFor } from './programs.js';

const tenant = tenantNamed(uniqueName('spread'), inject('shared').folder);
const VALUES = {
  tenant: {
    hostNamespaces: { pattern: `${tenant.name}-*`, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
  },
  quota: { enabled: true },
  limitRange: { enabled: true },
  networkPolicy: { enabled: true },
};
const onHost = (namespace: string) => kubectlFor(`${tenant.name}-${namespace}`);
const namesOf = (objects: any[]) => objects.map(({ metadata }) => metadata.name).sort();
const hostNamespaces = async () => namesOf(await tenant.copies('namespaces'));
let forwarding: Awaited<ReturnType<typeof tenant.connect>> | undefined;

beforeAll(async () => {
  try {
    await tenant.installAudited(VALUES);
    forwarding = await tenant.connect();
    await tenant.dnsIsUp();
  } catch (error) {
    console.log(await tenant.diagnosis());
    throw error;
  }
});
afterAll(async () => {
  await forwarding?.stop();
  await tenant.remove();
  await tenant.host.run('delete', 'namespaces', '-l', `vcsync.io/tenant=${tenant.name}`);
});

it('a tenant with a host namespace for each of its namespaces runs, restarts and is uninstalled', async () => {
  const [shop, store] = await Promise.all([newNamespace(tenant, 'shop'), newNamespace(tenant, 'store')]);
  const database = statefulSet('db');
  await Promise.all([
    shop.create(
      service('web'),
      workload('Deployment', 'web', podSpec(server('echo web | tee /tmp/index.html')), { replicas: 1 }),
    ),
    store.create(
      service('db', { clusterIP: 'None' }),
      { ...database, spec: { ...database.spec, replicas: 1 } },
      pod('client', podSpec(WITH_NODE)),
    ),
  ]);
  await Promise.all([shop.rolledOut('deployment/web'), store.rolledOut('statefulset/db'), store.ready('client')]);

  await expect.poll(async () => fetchIn(store, 'db-0', 'http://web.shop')).toBe('web');
  await expect.poll(async () => fetchIn(shop, 'deployment/web', 'http://db-0.db.store:8080')).toBe('db-0');
  expect(await statusWithToken(store, 'client', 'https://kubernetes.default.svc/api')).toBe(200);
  expect(await shop.run('logs', 'deployment/web')).toBe('web\n');

  expect(namesOf(await onHost('store').list('pods,pvc,services'))).toEqual(['client', 'data-db-0', 'db', 'db-0']);
  expect(namesOf(await onHost('shop').list('resourcequotas,limitranges'))).toEqual(['compute', 'limits', 'objects']);
  expect(namesOf(await onHost('shop').list('networkpolicies'))).toEqual(['vcsync.dns', 'vcsync.tenant']);
  const [web, copy] = await Promise.all([shop.get('service', 'web'), onHost('shop').get('service', 'web')]);
  expect(copy.spec.clusterIP).toBe(web.spec.clusterIP);

  await expectInvisibleRestart(tenant);

  await shop.run('delete', 'namespace', 'shop');
  await expect.poll(hostNamespaces).not.toContain(onHost('shop').namespace);

  await tenant.uninstall();
  await expect.poll(hostNamespaces).toEqual([onHost('store').namespace]);
  await expect.poll(async () => namesOf(await onHost('store').list('pods,pvc,services'))).toEqual(['data-db-0']);
  expect(namesOf(await onHost('store').list('rolebindings'))).not.toContain('vcsync-cleanup');
  const clusterWide = 'clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings';
  expect(await tenant.host.list(clusterWide, '-l', `vcsync.io/release=${tenant.name}`)).toEqual([]);
});
