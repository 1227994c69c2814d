// Services that get their addresses from the host, through the admission webhook that the tenant's API server calls.
import { hasCode } from '../../../../src/kube/errors.js';
import { freePort } from '../../../../src/sandbox/ports.js';
import { differs, foreignViolation, sourceUidOf } from '../../books.js';
import { HOST_NAMESPACE, layoutOf, TENANT } from '../../layout.js';
import { gatewayOn } from '../gateway-access.js';
import { configOf, type Scenario, type World } from '../scenario.js';

const TAKEN_PORT = 30_007;
const HTTP = { name: 'http', port: 80 };
const placeOf = (name: string, namespace: string) => layoutOf(false).placeOf(name, namespace);

const service = (name: string, spec: object, namespace = 'red') => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { namespace, name },
  spec: { selector: { app: name }, ports: [HTTP], ...spec },
});

const withTakenPort = (namespace: string) =>
  service('taken', { type: 'NodePort', ports: [{ ...HTTP, nodePort: TAKEN_PORT }] }, namespace);

const isReservation = (onHost: any) => onHost.metadata.labels?.['vcsync.io/purpose'] === 'reservation';

const allocatedTo = ({ spec }: any) => ({
  type: spec.type,
  clusterIP: spec.clusterIP,
  ports: spec.ports.map(({ port, nodePort }: any) => [port, nodePort]),
});

/** What differs between one of the tenant's Services and its copy. */
async function mismatches({ host, virtual, notes }: World, name: string): Promise<string[]> {
  const source = await virtual.read(notes[name]);
  const copy = await host.get('services', HOST_NAMESPACE, placeOf(name, 'red').name);
  if (!source || !copy || isReservation(copy)) return [`${name} has no ${source ? 'copy' : 'source'}`];
  return [
    ...differs(`the UID of ${name}`, source.metadata.uid, notes[name].metadata.uid),
    ...differs(`the source of the copy of ${name}`, sourceUidOf(copy), source.metadata.uid),
    ...differs(`what the copy of ${name} holds`, allocatedTo(copy), allocatedTo(source)),
    ...differs(`whether the copy of ${name} selects Pods`, copy.spec.selector !== undefined, true),
    // Clients keep the address that they were given.
    ...differs(`the cluster IP of ${name}`, source.spec.clusterIP, notes[name].spec.clusterIP),
  ];
}

const isMirrored = (name: string) => async (world: World) => (await mismatches(world, name)).length === 0;

export const gatewayService: Scenario = {
  name: 'gateway-service',
  async setUp({ host, notes }) {
    notes.port = await freePort();
    notes.foreign = await host.create(withTakenPort(HOST_NAMESPACE));
  },
  programs: {
    syncer(launch, { notes }) {
      const gateway = gatewayOn(launch, notes.port);
      return ['run', '-c', configOf(launch, { toHost: { services: {} }, gateway })];
    },
  },
  steps: [
    {
      name: 'the webhook refuses a node port that is taken on the host',
      async isDone({ virtual }) {
        if (!(await virtual.get('mutatingwebhookconfigurations', undefined, `vcsync-${TENANT}`))) return false;
        return virtual.cluster
          .create(await virtual.discovery.resource('services'), withTakenPort('red'), { dryRun: true })
          .then(
            () => false,
            (error: unknown) => hasCode(error, 422),
          );
      },
    },
    {
      name: 'create a NodePort Service, whose reservation becomes the copy',
      act: async ({ virtual, notes }) => (notes.web = await virtual.create(service('web', { type: 'NodePort' }))),
      isDone: isMirrored('web'),
    },
    {
      name: 'add a port, for which the gateway probes the host',
      act: async ({ virtual, notes }) =>
        virtual.patch(notes.web, [{ op: 'add', path: '/spec/ports/-', value: { name: 'https', port: 443 } }]),
      isDone: isMirrored('web'),
    },
    {
      name: 'create a LoadBalancer Service, whose reservation is deleted',
      act: async ({ virtual, notes }) => (notes.edge = await virtual.create(service('edge', { type: 'LoadBalancer' }))),
      isDone: isMirrored('edge'),
    },
    {
      name: 'delete the LoadBalancer Service',
      act: async ({ virtual, notes }) => virtual.delete(notes.edge),
      isDone: async ({ host }) => !(await host.get('services', HOST_NAMESPACE, placeOf('edge', 'red').name)),
    },
  ],
  async check(world) {
    const { host, virtual, notes } = world;
    const names = (await host.list('services', HOST_NAMESPACE)).map(({ metadata }) => metadata.name);
    const { metadata, spec } = await virtual.read(notes.web);
    return [
      ...(await mismatches(world, 'web')),
      ...differs("the list of the host's Services", names, ['taken', placeOf('web', 'red').name]),
      ...differs('the number of ports of web', spec.ports.length, 2),
      ...differs('the note of reserved ports', metadata.annotations?.['vcsync.io/reserved-node-ports'], undefined),
      ...[foreignViolation(notes.foreign, await host.read(notes.foreign)) ?? []].flat(),
    ];
  },
  async neededBy({ host, virtual }, side, { resource, namespace, name, body }) {
    if (resource !== 'services') return undefined;
    if (side === 'virtual') return 'the tenant';
    const doomed = await host.get('services', namespace, name!);
    const sources = await virtual.list('services', 'red');
    const source = sources.find(({ metadata }) => placeOf(metadata.name, 'red').name === name);
    if (!doomed || !source) return undefined;
    // The server refuses a delete that is meant for an earlier reservation of this name.
    const { uid = doomed.metadata.uid, resourceVersion = doomed.metadata.resourceVersion } = body?.preconditions ?? {};
    if (uid !== doomed.metadata.uid || resourceVersion !== doomed.metadata.resourceVersion) return undefined;
    // The manual says that a reservation goes if its Service has another address, or is a LoadBalancer Service.
    const { type, clusterIP } = source.spec;
    const mayGo = isReservation(doomed) && (type === 'LoadBalancer' || clusterIP !== doomed.spec.clusterIP);
    return mayGo ? undefined : `the Service ${source.metadata.name}`;
  },
  stableName: (name) => name.replace(/^vcsync-probe-.*/, 'vcsync-probe'),
  // A reservation has the name of the copy. `neededBy` tells them apart, so a copy that is deleted too soon is still found.
  isReservation: (write) => /^host (create|delete) services /.test(write),
};
