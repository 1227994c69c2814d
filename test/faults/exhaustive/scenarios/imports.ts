// What the host shares with the tenant: a Service, a Secret for every namespace, and a Secret that an operator creates.
import { isDeepStrictEqual } from 'node:util';
import { differs, foreignViolation } from '../../books.js';
import { certificates } from '../../kinds.js';
import { HOST_NAMESPACE, layoutOf, TENANT } from '../../layout.js';
import { CERTIFICATE_NAME, IMPORTED, SERVICE_NAME, SHARES } from '../../sharing.js';
import { syncer, type Scenario, type ScenarioStep, type World } from '../scenario.js';
import { checkRecord, problemStatesOf, tenantRecord } from './records.js';

const SHARED = 'shared';
const MARKED = `${IMPORTED}=${TENANT}`;
const VALUES = { first: 'first-value-of-the-host', second: 'second-value-of-the-host', own: 'value-of-the-tenant' };
const SECRET_VALUES = Object.values(VALUES).flatMap((value) => [value, btoa(value)]);

const dataOf = (value: string) => ({ password: btoa(value) });
const secretAt = (namespace: string | undefined, name: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name },
});

/** Each object must be as its owner last wrote it. */
async function checkUntouched(api: World['host'], written: any[]) {
  const violations = await Promise.all(written.map(async (one) => foreignViolation(one, await api.read(one))));
  return violations.filter((violation) => violation !== undefined);
}

const PORTS = [{ name: 'sql', port: 5432 }];
const DB = { apiVersion: 'v1', kind: 'Service', metadata: { namespace: SHARED, name: 'db' } };
const DB_SLICE = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  metadata: { namespace: SHARED, name: 'db-1', labels: { [SERVICE_NAME]: 'db' } },
};
const endpointsAt = (address: string) => ({ endpoints: [{ addresses: [address], conditions: { ready: true } }] });

/** The tenant's Services and EndpointSlices must be one import with this address, or none. */
async function checkService({ virtual }: World, address?: string) {
  const [services, slices] = await Promise.all([
    virtual.list('services', 'red'),
    virtual.list('endpointslices', 'red'),
  ]);
  const actual = {
    services: services.map(({ metadata, spec }) => [metadata.name, metadata.labels[IMPORTED], spec.clusterIP]),
    slices: slices.map(({ metadata, endpoints, ports }) => ({
      service: metadata.labels[SERVICE_NAME],
      owners: metadata.ownerReferences?.map(({ uid }: any) => uid),
      addresses: endpoints?.flatMap(({ addresses }: any) => addresses),
      ports: ports?.map(({ port }: any) => port),
    })),
  };
  const slice = { service: 'postgres', owners: [services[0]?.metadata.uid], addresses: [address], ports: [5432] };
  const wanted = address ? { services: [['postgres', TENANT, 'None']], slices: [slice] } : { services: [], slices: [] };
  return [...differs('the imported Service', actual, wanted)];
}

const resolvesTo = (address?: string) => async (world: World) => (await checkService(world, address)).length === 0;

export const importService: Scenario = {
  name: 'import-service',
  async install({ host }) {
    await host.createNamespace(SHARED);
    await host.create({ ...DB, spec: { clusterIP: 'None', ports: PORTS } });
    await host.create({ ...DB_SLICE, addressType: 'IPv4', ports: PORTS, ...endpointsAt('10.244.0.1') });
  },
  programs: { syncer: syncer({ fromHost: { services: { mappings: { 'shared/db': 'red/postgres' } } } }) },
  steps: [
    { name: 'a headless Service is imported', isDone: resolvesTo('10.244.0.1') },
    {
      name: 'its endpoint moves',
      act: async ({ host }) => host.patch(DB_SLICE, endpointsAt('10.244.0.2')),
      canStartEarly: () => true,
      isDone: resolvesTo('10.244.0.2'),
    },
    {
      name: 'the host deletes the Service, and its EndpointSlice stays',
      act: async ({ host }) => host.delete(DB),
      isDone: resolvesTo(undefined),
    },
    {
      name: 'the host creates it again, with a cluster IP',
      async act({ host, notes }) {
        notes.service = await host.create({ ...DB, spec: { ports: PORTS } });
      },
      isDone: async (world) => resolvesTo(world.notes.service.spec.clusterIP)(world),
    },
  ],
  check: async (world) => [
    ...(await checkService(world, world.notes.service.spec.clusterIP)),
    ...(await checkUntouched(world.host, [world.notes.service])),
    ...checkRecord(await tenantRecord(world)),
  ],
  async neededBy({ host, virtual }, side, { resource = '', namespace, name = '', body }) {
    if (side === 'host') return 'the host';
    const isStillThere = (await virtual.get(resource, namespace, name))?.metadata.uid === body.preconditions.uid;
    if (!isStillThere) return undefined;
    return (await host.read(DB)) && 'the Pods that connect to the Service shared/db';
  },
};

/** The value of each imported Secret, by `NAMESPACE/NAME`. */
async function importedSecrets({ virtual }: World) {
  const secrets = await virtual.list('secrets', undefined, MARKED);
  return Object.fromEntries(secrets.map(({ metadata: m, data }) => [`${m.namespace}/${m.name}`, atob(data.password)]));
}

const hasImports = (wanted: object) => async (world: World) => isDeepStrictEqual(await importedSecrets(world), wanted);

const LOGIN = secretAt(SHARED, 'login');
const namespaceAt = (name: string) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const SHARING = { metadata: { labels: { [SHARES]: 'yes' } } };
const LAST_PULLS = { 'red/pull': VALUES.second, 'green/pull': VALUES.second };

export const importSecret: Scenario = {
  name: 'import-secret',
  async install({ host, virtual }) {
    await host.createNamespace(SHARED);
    await host.create({ ...LOGIN, data: dataOf(VALUES.first) });
    for (const name of ['red', 'blue']) await virtual.patch(namespaceAt(name), SHARING);
  },
  programs: {
    syncer: syncer({
      fromHost: {
        secrets: { mappings: { 'shared/login': '*/pull' }, namespaceSelector: { matchLabels: { [SHARES]: 'yes' } } },
      },
    }),
  },
  steps: [
    {
      name: 'the Secret is imported into two namespaces',
      isDone: hasImports({ 'red/pull': VALUES.first, 'blue/pull': VALUES.first }),
    },
    {
      name: 'one namespace stops matching',
      act: async ({ virtual }) => virtual.patch(namespaceAt('blue'), { metadata: { labels: { [SHARES]: null } } }),
      canStartEarly: () => true,
      isDone: hasImports({ 'red/pull': VALUES.first }),
    },
    {
      name: 'the host changes the Secret',
      async act({ host, notes }) {
        notes.login = await host.patch(LOGIN, { data: dataOf(VALUES.second) });
      },
      canStartEarly: () => true,
      isDone: hasImports({ 'red/pull': VALUES.second }),
    },
    {
      name: 'a new namespace matches, and has its own Secret of that name',
      async act({ virtual, notes }) {
        await virtual.createNamespace('green');
        notes.own = await virtual.create({ ...secretAt('green', 'pull'), data: dataOf(VALUES.own) });
        await virtual.patch(namespaceAt('green'), SHARING);
      },
      isDone: async (world) => problemStatesOf(await tenantRecord(world)).includes('conflict'),
    },
    {
      name: 'the tenant deletes its own Secret',
      async act({ virtual, notes }) {
        notes.violations = await checkUntouched(virtual, [notes.own]);
        await virtual.delete(notes.own);
      },
      isDone: hasImports(LAST_PULLS),
    },
  ],
  check: async (world) => [
    ...differs('the list of imports', await importedSecrets(world), LAST_PULLS),
    ...world.notes.violations,
    ...(await checkUntouched(world.host, [world.notes.login])),
    ...checkRecord(await tenantRecord(world)),
  ],
  async neededBy({ virtual }, side, { namespace = '' }) {
    if (side === 'host') return 'the host';
    return (await virtual.read(namespaceAt(namespace)))?.metadata.labels[SHARES] && `the namespace ${namespace}`;
  },
  problems: [/^Conflict: .*pull/],
  secrets: SECRET_VALUES,
};

const { apiVersion, kind } = certificates;
const CERTIFICATE = { apiVersion, kind, metadata: { namespace: 'red', name: 'shop' } };
const onHost = (name: string) => layoutOf(false).placeOf(name, 'red').name;

/** The name of the Secret that each copy of a Certificate asks for. */
const requestedOnHost = async ({ host }: World) =>
  (await host.list(certificates.resource, HOST_NAMESPACE)).map(({ spec }) => spec.secretName);
const isRequested = (name: string) => async (world: World) =>
  isDeepStrictEqual(await requestedOnHost(world), [onHost(name)]);

const issued = (name: string): ScenarioStep => ({
  name: `the operator creates the Secret ${name}`,
  async act({ host, notes }) {
    const at = secretAt(HOST_NAMESPACE, onHost(name));
    const metadata = { ...at.metadata, annotations: { [CERTIFICATE_NAME]: onHost(CERTIFICATE.metadata.name) } };
    notes[name] = await host.create({ ...at, metadata, data: dataOf(VALUES.first) }, 'cert-manager');
  },
  isDone: hasImports({ [`red/${name}`]: VALUES.first }),
});

const REFERENCE = {
  path: 'spec.secretName',
  resource: 'secrets',
  direction: 'fromHost',
  ownerAnnotation: CERTIFICATE_NAME,
};

export const importOperatorSecret: Scenario = {
  name: 'import-operator-secret',
  programs: { syncer: syncer({ toHost: { secrets: {}, [certificates.resource]: { references: [REFERENCE] } } }) },
  steps: [
    {
      name: 'the tenant creates a Certificate',
      act: async ({ virtual }) => virtual.create({ ...CERTIFICATE, spec: { secretName: 'old-tls' } }),
      isDone: isRequested('old-tls'),
    },
    issued('old-tls'),
    {
      name: 'the Certificate names another Secret',
      act: async ({ virtual }) => virtual.patch(CERTIFICATE, { spec: { secretName: 'new-tls' } }),
      canStartEarly: () => true,
      isDone: async (world) => (await isRequested('new-tls')(world)) && hasImports({})(world),
    },
    issued('new-tls'),
    {
      name: 'the operator renews the Secret',
      async act({ host, notes }) {
        notes['new-tls'] = await host.patch(notes['new-tls'], { data: dataOf(VALUES.second) }, 'cert-manager');
      },
      canStartEarly: () => true,
      isDone: hasImports({ 'red/new-tls': VALUES.second }),
    },
  ],
  check: async (world) => [
    ...differs('the list of imports', await importedSecrets(world), { 'red/new-tls': VALUES.second }),
    ...differs('what the copies ask for', await requestedOnHost(world), [onHost('new-tls')]),
    ...(await checkUntouched(world.host, [world.notes['old-tls'], world.notes['new-tls']])),
    ...checkRecord(await tenantRecord(world)),
  ],
  async neededBy({ virtual }, side, { resource, name }) {
    if (side === 'host' || resource !== 'secrets') return 'its owner';
    return (await virtual.read(CERTIFICATE)).spec.secretName === name ? 'the Certificate red/shop' : undefined;
  },
  secrets: SECRET_VALUES,
};
