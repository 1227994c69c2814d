// `vcsync teardown` removes a tenant that has a running Pod. It keeps the PVC until it is told to delete it.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { runProgram } from '../../../../src/cli/program.js';
import { differs, foreignViolation } from '../../books.js';
import { HOST_NAMESPACE, layoutOf, TENANT } from '../../layout.js';
import { gatewayOn } from '../gateway-access.js';
import { configOf, type Launch, type Program, type Scenario, type World } from '../scenario.js';

const placeOf = (name: string, namespace: string) => layoutOf(false).placeOf(name, namespace);
const TO_HOST = { pods: {}, configmaps: {}, persistentvolumeclaims: {}, services: {} };
const SETTINGS = { toHost: TO_HOST, apiAddress: '10.96.0.2:443' };
const RESOURCES = [...Object.keys(TO_HOST), 'secrets', 'leases'];
const WEBHOOK = `vcsync-${TENANT}`;
const CLAIM_COPY = `persistentvolumeclaims ${placeOf('data', 'red').name}`;

const inRed = (kind: string, name: string, rest: object) => ({
  apiVersion: 'v1',
  kind,
  metadata: { namespace: 'red', name },
  ...rest,
});

const SOURCES = [
  inRed('ConfigMap', 'settings', { data: { mode: 'on' } }),
  inRed('PersistentVolumeClaim', 'data', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  }),
  inRed('Pod', 'app', {
    spec: {
      automountServiceAccountToken: false,
      dnsPolicy: 'Default',
      containers: [{ name: 'app', image: 'app:1' }],
      volumes: [
        { name: 'settings', configMap: { name: 'settings' } },
        { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
      ],
    },
  }),
];

/** Makes the copies with `vcsync sync`, whose writes are not part of this scenario. */
async function syncOnce(clusters: Pick<World, 'host' | 'virtual'>) {
  const directory = mkdtempSync(join(tmpdir(), 'vcsync-teardown-'));
  const launch: Launch = {
    kubeconfig: (side) => clusters[side].plane.kubeconfig,
    file: (name, content) => (writeFileSync(join(directory, name), JSON.stringify(content)), join(directory, name)),
  };
  let output = '';
  const sink = new PassThrough().setEncoding('utf8').on('data', (text: string) => (output += text));
  const stop = new AbortController();
  const io = { stdin: Readable.from([]), stdout: sink, stderr: sink, env: {}, signal: stop.signal };
  try {
    if ((await runProgram(['sync', '-c', configOf(launch, SETTINGS)], io)) !== 0) throw new Error(output);
  } finally {
    stop.abort();
    rmSync(directory, { recursive: true });
  }
}

/** What a `vcsync run` leaves that is killed during the admission of a Service. */
async function addLeftovers({ host, virtual }: Pick<World, 'host' | 'virtual'>) {
  const lease = { namespace: HOST_NAMESPACE, name: `vcsync.tenant.${TENANT}` };
  await host.create({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: lease });
  const labels = { 'vcsync.io/tenant': TENANT, 'vcsync.io/purpose': 'reservation' };
  const metadata = { ...placeOf('web', 'red'), labels, annotations: { 'vcsync.io/reserved-for': 'red/web' } };
  await host.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } });
  const apiVersion = 'admissionregistration.k8s.io/v1';
  await virtual.create({ apiVersion, kind: 'MutatingWebhookConfiguration', metadata: { name: WEBHOOK } });
}

async function onHost({ host }: World): Promise<string[]> {
  const namesOf = async (resource: string) =>
    (await host.list(resource, HOST_NAMESPACE)).map(({ metadata }) => `${resource} ${metadata.name}`);
  return (await Promise.all(RESOURCES.map(namesOf))).flat();
}

const hasOnly =
  (...names: string[]) =>
  async (world: World) =>
    (await onHost(world)).join() === names.join();

const teardownWith =
  (...flags: string[]): Program =>
  (launch) => {
    // Teardown does not listen, so the port is never used.
    const config = configOf(launch, { ...SETTINGS, gateway: gatewayOn(launch, 10_250) }, { leaderElection: {} });
    return ['teardown', '-c', config, '--tenant', TENANT, '--yes', ...flags];
  };

export const teardown: Scenario = {
  name: 'teardown',
  async install(clusters) {
    for (const source of SOURCES) await clusters.virtual.create(source);
    await syncOnce(clusters);
    await addLeftovers(clusters);
  },
  async setUp({ host, virtual, notes }) {
    // The tenant's label alone does not make an object a copy.
    const metadata = { namespace: HOST_NAMESPACE, name: 'foreign', labels: { 'vcsync.io/tenant': TENANT } };
    notes.foreign = await host.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    notes.sources = await Promise.all(SOURCES.map(virtual.read));
  },
  steps: [
    {
      name: 'the Pod runs on the host',
      isDone: async ({ host }) => (await host.list('pods', HOST_NAMESPACE))[0].status.phase === 'Running',
    },
    { name: 'tear down', command: teardownWith(), isDone: hasOnly('configmaps foreign', CLAIM_COPY) },
    {
      name: 'tear down with --delete-volumes',
      act: async ({ notes }) => Promise.resolve((notes.deletesVolumes = true)),
      command: teardownWith('--delete-volumes'),
      isDone: hasOnly('configmaps foreign'),
    },
  ],
  async check(world) {
    const { host, virtual, notes } = world;
    const sources: any[] = await Promise.all(SOURCES.map(virtual.read));
    const uidsOf = (objects: any[]) => objects.map((object) => object?.metadata.uid);
    const finalizers = sources.flatMap((source) => source?.metadata.finalizers ?? []);
    return [
      ...differs('what is left on the host', await onHost(world), ['configmaps foreign']),
      ...differs("the list of the tenant's objects", uidsOf(sources), uidsOf(notes.sources)),
      ...differs(
        'the list of our finalizers',
        finalizers.filter((one) => one.includes('vcsync.io')),
        [],
      ),
      ...differs('the webhook', await virtual.get('mutatingwebhookconfigurations', undefined, WEBHOOK), undefined),
      ...[foreignViolation(notes.foreign, await host.read(notes.foreign)) ?? []].flat(),
    ];
  },
  async neededBy({ host, notes }, side, { resource }) {
    if (side === 'virtual') return resource === 'mutatingwebhookconfigurations' ? undefined : 'the tenant';
    if (resource === 'persistentvolumeclaims' && !notes.deletesVolumes) return 'a teardown that keeps volumes';
    // The Secrets are the record and the owner of the Pods.
    const pods = resource === 'secrets' ? await host.list('pods', HOST_NAMESPACE) : [];
    return pods.some(({ metadata }) => !metadata.deletionTimestamp) ? 'a Pod on the host' : undefined;
  },
};
