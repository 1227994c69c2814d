// Compares the tenant's imports with what the suite has put on the host. It uses none of the product's code for imports.
import { differs, foreignKey, type Books, type SyncContext } from './books.js';
import { certificates, STILL } from './kinds.js';
import { TENANT, type Layout } from './layout.js';
import { IMPORTED, PULL, SERVICE_NAME, SHARED_SECRETS, SHARED_SERVICES, SHARES } from './sharing.js';

/** By `foreignKey`, the part of an object that is compared. */
type Views = Map<string, unknown>;

const keyAt = (kind: string, metadata: object) => foreignKey({ kind, metadata });
const isMarked = ({ metadata }: any) => metadata.labels?.[IMPORTED] === TENANT;
const portsOf = (ports: any[] | null | undefined) => (ports ?? []).map(({ name, port }) => `${name}:${port}`).join();
const endpointsOf = ({ endpoints, ports }: any): string[] =>
  (endpoints ?? []).map(({ addresses, conditions }: any) => `${addresses} ${conditions?.ready} ${portsOf(ports)}`);
const slicesOf = (slices: readonly any[], { namespace, name }: any) =>
  slices.filter(({ metadata }) => metadata.namespace === namespace && metadata.labels?.[SERVICE_NAME] === name);

function* compare(actual: Views, wanted: Views) {
  for (const key of new Set([...actual.keys(), ...wanted.keys()]))
    yield* differs(`import out of step: ${key}`, actual.get(key), wanted.get(key));
}

function wantedServices({ shared }: Books): Views {
  const slices = [...shared.values()].filter(({ kind }) => kind === 'EndpointSlice');
  return new Map(
    SHARED_SERVICES.flatMap(({ from, to }) => {
      const spec = shared.get(keyAt('Service', from))?.spec;
      if (!spec) return [];
      const ports = portsOf(spec.ports);
      const endpoints =
        spec.clusterIP === 'None' ? slicesOf(slices, from).flatMap(endpointsOf) : [`${spec.clusterIP} true ${ports}`];
      return [[keyAt('Service', to), { clusterIP: 'None', selector: undefined, ports, endpoints: endpoints.sort() }]];
    }),
  );
}

function* checkServices(services: readonly any[], slices: readonly any[], books: Books) {
  const viewOf = ({ metadata, spec: { clusterIP, selector, ports } }: any) => {
    const endpoints = slicesOf(slices, metadata).flatMap(endpointsOf).sort();
    return { clusterIP, selector, ports: portsOf(ports), endpoints };
  };
  yield* compare(new Map(services.map((service) => [foreignKey(service), viewOf(service)])), wantedServices(books));
  for (const slice of slices) {
    const service = services.find(({ metadata }) => slicesOf([slice], metadata).length > 0);
    const owners = slice.metadata.ownerReferences?.map(({ uid }: any) => uid);
    if (!service) yield `import out of step: ${foreignKey(slice)} has outlived its Service`;
    else yield* differs(`import out of step: the owners of ${foreignKey(slice)}`, owners, [service.metadata.uid]);
  }
}

function* wantedInEveryNamespace({ namespaces, shared, ownSecrets }: Books): Generator<[string, unknown]> {
  for (const [namespace, { metadata }] of namespaces) {
    if (!metadata.labels[SHARES]) continue;
    for (const [from, name] of Object.entries(SHARED_SECRETS)) {
      const secret = shared.get(keyAt('Secret', { namespace: 'shared', name: from }));
      if (secret && !(name === PULL && ownSecrets.has(namespace)))
        yield [keyAt('Secret', { namespace, name }), secret.data];
    }
  }
}

function* wantedFromOperator({ written, foreign }: Books, layout: Layout): Generator<[string, unknown]> {
  for (const { kind, metadata, spec } of written.values()) {
    if (kind !== certificates.kind) continue;
    const original = foreign.get(keyAt('Secret', layout.placeOf(spec.secretName, metadata.namespace)));
    if (original) yield [keyAt('Secret', { namespace: metadata.namespace, name: spec.secretName }), original.data];
  }
}

function* checkSecrets(secrets: readonly any[], books: Books, layout: Layout) {
  const owned = [...books.ownSecrets.values()];
  for (const own of owned) {
    const live = secrets.find((secret) => foreignKey(secret) === foreignKey(own));
    if (live?.metadata.resourceVersion !== own.metadata.resourceVersion)
      yield `tenant's object changed: ${foreignKey(own)}`;
  }
  // A Secret that the tenant has not written must be a marked import.
  const written = new Set([...books.written.values(), ...owned].map(foreignKey));
  const others = secrets.filter((secret) => !written.has(foreignKey(secret)));
  yield* compare(
    new Map(others.map((secret) => [foreignKey(secret), isMarked(secret) ? secret.data : 'unmarked'])),
    new Map([...wantedInEveryNamespace(books), ...wantedFromOperator(books, layout)]),
  );
}

/** No step changes these, or anything that they depend on. */
const isStill = ({ kind, metadata: { namespace, name, labels } }: any) =>
  kind === 'Secret'
    ? name === `${STILL}-tls` || (name === SHARED_SECRETS[STILL] && ['default', 'red'].includes(namespace))
    : (labels[SERVICE_NAME] ?? name).startsWith(STILL);

/** Notes each version at first sight. A delete and a new import would show as another version. */
function* checkStill(imports: readonly any[], { stillVersions }: Books) {
  for (const object of imports.filter(isStill)) {
    const key = foreignKey(object);
    if (!stillVersions.has(key)) stillVersions.set(key, object.metadata.resourceVersion);
    if (stillVersions.get(key) !== object.metadata.resourceVersion)
      yield `needless write: the import ${key} has changed`;
  }
}

/** A copy of an imported Service or Secret shows in oracle.ts, as an object that is on the host for no reason. */
export async function checkImports({ stage: { host, virtual, layout }, books }: SyncContext): Promise<string[]> {
  const [services, slices, secrets, slicesOnHost] = await Promise.all([
    virtual.list('services', undefined, IMPORTED),
    virtual.list('endpointslices', undefined, `${SERVICE_NAME}!=kubernetes`),
    virtual.list('secrets'),
    host.list('endpointslices', undefined, `${SERVICE_NAME}!=kubernetes`),
  ]);
  return [
    ...checkServices(services, slices, books),
    ...checkSecrets(secrets, books, layout),
    ...checkStill([...services, ...slices, ...secrets.filter(isMarked)], books),
    ...slicesOnHost
      .filter((slice) => !books.shared.has(foreignKey(slice)))
      .map((slice) => `out of step: ${foreignKey(slice)} is on the host for no reason`),
  ];
}
