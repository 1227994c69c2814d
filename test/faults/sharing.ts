// What the host shares with the tenant, and what both sides do to it. sharing-oracle.ts checks the result.
import type { Api } from '../support/api.js';
import { foreignKey, foreignViolation, unlessRaced, type SyncContext } from './books.js';
import { certificates, NAMESPACES, PASSING_NAMESPACE, STILL, UNISSUED } from './kinds.js';
import { createPassingNamespace, deletePassingNamespace } from './namespaces.js';
import type { SharingAction } from './schedule.js';

export const IMPORTED = 'vcsync.io/imported';
export const SERVICE_NAME = 'kubernetes.io/service-name';
export const CERTIFICATE_NAME = 'cert-manager.io/certificate-name';
/** The host's namespaces that the tenant imports from. */
export const SHARED_NAMESPACES = ['shared', 'queues'];
export const SHARES = 'shares';
export const PULL = 'pull';

/** The tenant's name for each Service of the host. The first never changes. */
export const SHARED_SERVICES = [
  { from: { namespace: 'shared', name: STILL }, to: { namespace: 'red', name: `${STILL}-db` } },
  { from: { namespace: 'shared', name: 'db' }, to: { namespace: 'red', name: 'postgres' } },
  { from: { namespace: 'queues', name: 'jobs' }, to: { namespace: 'blue', name: 'jobs' } },
];
/** The same for the Secrets in `shared`, which go into every namespace that has the label. */
export const SHARED_SECRETS = { [STILL]: `${STILL}-pull`, login: PULL };

export const FROM_HOST = {
  services: {
    mappings: { [`shared/${STILL}`]: `red/${STILL}-db`, 'shared/db': 'red/postgres', 'queues/*': 'blue/*' },
  },
  secrets: {
    mappings: { [`shared/${STILL}`]: `*/${STILL}-pull`, 'shared/login': `*/${PULL}` },
    namespaceSelector: { matchLabels: { [SHARES]: 'yes' } },
  },
};

/** One number makes several choices, and each takes other digits of it. */
const pick = <T>(items: readonly T[], n: number): T | undefined => items[Math.floor(n / 10) % items.length];
const serviceFor = (n: number) => pick(SHARED_SERVICES.slice(1), n)!;
const namespaceFor = (n: number) => pick([...NAMESPACES, PASSING_NAMESPACE], n)!;
const secretAt = (namespace: string, name: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name },
});
const serviceAt = (metadata: object) => ({ apiVersion: 'v1', kind: 'Service', metadata });
const dataFor = (n: number) => ({ always: btoa(`v${n}`), ...(n % 2 === 1 && { sometimes: btoa(`w${n}`) }) });
const LOGIN = secretAt('shared', 'login');

async function deleteAsListed(api: Api, object: any) {
  const resource = await api.discovery.kind(object.apiVersion, object.kind);
  await api.cluster.delete(resource, object.metadata, { uid: object.metadata.uid });
}

/** Creates the host's object, or replaces it. */
async function share({ stage: { host }, books }: SyncContext, object: any) {
  const resource = await host.discovery.kind(object.apiVersion, object.kind);
  const key = foreignKey(object);
  books.shared.set(key, await (books.shared.has(key) ? host.cluster.update(resource, object) : host.create(object)));
}

async function unshare({ stage, books }: SyncContext, object: any) {
  const made = books.shared.get(foreignKey(object));
  if (made) await deleteAsListed(stage.host, made);
  books.shared.delete(foreignKey(object));
}

/** A Service keeps its cluster IP, or stays headless, until it is deleted. */
async function shareService(scene: SyncContext, n: number, service = serviceFor(n)) {
  const at = serviceAt(service.from);
  const fresh = n % 2 ? 'None' : `10.96.${200 + SHARED_SERVICES.indexOf(service)}.${1 + (n % 3)}`;
  const clusterIP = scene.books.shared.get(foreignKey(at))?.spec.clusterIP ?? fresh;
  await share(scene, { ...at, spec: { clusterIP, ports: [{ name: 'sql', port: 5000 + (n % 3), targetPort: 9 }] } });
}

/** A Service has up to two EndpointSlices. They outlast it, as they do until the garbage collector gets to them. */
async function editEndpoints(scene: SyncContext, n: number) {
  const { namespace, name } = serviceFor(n).from;
  const metadata = { namespace, name: `${name}-${n % 2}`, labels: { [SERVICE_NAME]: name } };
  const at = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', metadata };
  if (n % 5 === 0) return unshare(scene, at);
  const endpoints = Array.from({ length: n % 3 }, (_, index) => ({
    addresses: [`10.244.${index}.${1 + (n % 250)}`],
    conditions: { ready: n % 7 > 0 },
  }));
  return share(scene, { ...at, addressType: 'IPv4', endpoints, ports: [{ name: 'sql', port: 6000 + (n % 4) }] });
}

/** The tenant edits or deletes one of the imports that match. */
async function tamper({ stage: { virtual } }: SyncContext, n: number, resource: string, labels: string, patch: object) {
  const imports = await virtual.list(resource, undefined, labels);
  const target = pick(
    imports.filter(({ metadata }) => !metadata.name.includes(STILL)),
    n,
  );
  if (target) await (n % 2 ? virtual.patch(target, patch) : deleteAsListed(virtual, target)).catch(unlessRaced);
}

/** Puts the tenant's own Secret in the place of the import, or deletes it again. */
async function toggleOwnSecret({ stage: { virtual }, books }: SyncContext, n: number) {
  const namespace = namespaceFor(n);
  if (!books.namespaces.has(namespace)) return;
  const own = books.ownSecrets.get(namespace);
  const live = await virtual.read(secretAt(namespace, PULL));
  if (own) {
    books.ownSecrets.delete(namespace);
    if (live?.metadata.resourceVersion === own.metadata.resourceVersion) await deleteAsListed(virtual, own);
    else books.violations.push(`tenant's object changed: ${foreignKey(own)}`);
    return;
  }
  const secret = { ...secretAt(namespace, PULL), data: { own: btoa(`o${n}`) } };
  const resource = await virtual.discovery.resource('secrets');
  const isReplaced = live && n % 2 === 0;
  if (live && !isReplaced) await deleteAsListed(virtual, live).catch(unlessRaced);
  const made = await (isReplaced ? virtual.cluster.update(resource, secret) : virtual.create(secret)).catch(
    unlessRaced,
  );
  if (made) books.ownSecrets.set(namespace, made);
}

async function toggleLabel({ stage, books }: SyncContext, name: string) {
  const namespace = books.namespaces.get(name);
  if (!namespace) return;
  const labels = { [SHARES]: namespace.metadata.labels[SHARES] ? null : 'yes' };
  books.namespaces.set(name, await stage.virtual.patch(namespace, { metadata: { labels } }));
}

export const isOriginal = (object: any): boolean => object?.metadata.annotations?.[CERTIFICATE_NAME] !== undefined;

/** Plays cert-manager: each copy of a Certificate gets its Secret. It says whether it has created one. */
export async function issueOriginals({ stage: { host }, books }: SyncContext): Promise<boolean> {
  const before = books.foreign.size;
  for (const copy of await host.list(certificates.resource)) {
    const { namespace, name, resourceVersion } = copy.metadata;
    const at = secretAt(namespace, copy.spec.secretName);
    if (at.metadata.name.startsWith(UNISSUED) || [copy, at].some((one) => books.foreign.has(foreignKey(one)))) continue;
    const metadata = { ...at.metadata, annotations: { [CERTIFICATE_NAME]: name } };
    const original = await host.create({ ...at, metadata, data: dataFor(Number(resourceVersion)) }, 'cert-manager');
    books.foreign.set(foreignKey(original), original);
  }
  return books.foreign.size > before;
}

/** Renews an original with this data, or deletes it. */
async function changeOriginal({ stage: { host }, books }: SyncContext, n: number, data?: object) {
  const originals = [...books.foreign.values()].filter(
    (one) => isOriginal(one) && !one.metadata.name.startsWith(STILL),
  );
  const original = pick(originals, n);
  if (!original) return;
  const violation = foreignViolation(original, await host.read(original));
  if (violation) books.violations.push(violation);
  else if (data) {
    const renewed = await host.cluster.update(await host.discovery.resource('secrets'), { ...original, data });
    books.foreign.set(foreignKey(original), renewed);
  } else {
    await deleteAsListed(host, original);
    books.foreign.delete(foreignKey(original));
  }
}

const createNamespace = async (scene: SyncContext, n: number) =>
  createPassingNamespace(scene, n % 3 ? { [SHARES]: 'yes' } : {});
const EDITED = { data: { always: btoa('edited'), extra: btoa('edited') } };

export const SHARING_ACTIONS: Record<SharingAction, (scene: SyncContext, n: number) => Promise<void>> = {
  'host put Service': async (scene, n) => shareService(scene, n),
  'host delete Service': async (scene, n) => unshare(scene, serviceAt(serviceFor(n).from)),
  async 'host recreate Service'(scene, n) {
    await unshare(scene, serviceAt(serviceFor(n).from));
    await shareService(scene, n);
  },
  'host edit endpoints': editEndpoints,
  'tamper with Service': async (scene, n) =>
    tamper(scene, n, 'services', IMPORTED, { spec: { selector: { a: 'b' }, ipFamilyPolicy: 'SingleStack' } }),
  'tamper with endpoints': async (scene, n) =>
    tamper(scene, n, 'endpointslices', IMPORTED, { endpoints: [{ addresses: ['10.244.9.9'] }] }),

  'host put Secret': async (scene, n) => share(scene, { ...LOGIN, data: dataFor(n) }),
  'host delete Secret': async (scene) => unshare(scene, LOGIN),
  async 'host recreate Secret'(scene, n) {
    await unshare(scene, LOGIN);
    await share(scene, { ...LOGIN, data: dataFor(n) });
  },
  // A Pod's copy has the labels of its namespace, and the Pod that must not change is in `red`.
  'label namespace': async (scene, n) => toggleLabel(scene, pick(['blue', PASSING_NAMESPACE], n)!),
  'tamper with pull': async (scene, n) =>
    tamper(scene, n, 'secrets', `${IMPORTED},vcsync.io/purpose!=operator`, EDITED),
  'own pull': toggleOwnSecret,

  'host renew': async (scene, n) => changeOriginal(scene, n, dataFor(n)),
  'host delete original': async (scene, n) => changeOriginal(scene, n),
  'tamper with import': async (scene, n) => tamper(scene, n, 'secrets', 'vcsync.io/purpose=operator', EDITED),

  'create namespace': createNamespace,
  'delete namespace': deletePassingNamespace,
  async 'recreate namespace'(scene, n) {
    await deletePassingNamespace(scene);
    await createNamespace(scene, n);
  },
};

/** The Secrets go into `default` and `red`, whose labels never change. One Service is headless. */
export async function populateSharing(scene: SyncContext) {
  const { stage, books } = scene;
  for (const namespace of await stage.virtual.list('namespaces'))
    books.namespaces.set(namespace.metadata.name, namespace);
  await createNamespace(scene, 1);
  for (const name of ['default', 'red']) await toggleLabel(scene, name);
  for (const name of SHARED_NAMESPACES) await stage.host.createNamespace(name);
  for (const name of Object.keys(SHARED_SECRETS)) await share(scene, { ...secretAt('shared', name), data: dataFor(1) });
  for (const [index, service] of SHARED_SERVICES.entries()) await shareService(scene, index, service);
  for (const n of [1, 2, 11]) await editEndpoints(scene, n);
}

/** Even a write that fails, or that changes nothing, is a violation. */
export function forbidWritesToShared({ stage, books }: SyncContext) {
  stage.listeners.add(({ write, verb, path, resource, namespace = '', name }, side) => {
    if (side !== 'host' || !write) return;
    const secret =
      resource === 'secrets' && name ? books.foreign.get(foreignKey(secretAt(namespace, name))) : undefined;
    if (SHARED_NAMESPACES.includes(namespace) || isOriginal(secret))
      books.violations.push(`write to an original: ${verb} ${path}`);
  });
}
