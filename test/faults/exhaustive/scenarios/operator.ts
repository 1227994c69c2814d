// The operator installs the release of a Tenant, and removes it when the Tenant is deleted. The data stays.
import { readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { toHostMapper } from '../../../../src/mirror/mapping/mappers.js';
import { pathWithRenderers } from '../../../bundle/programs.js';
import type { Api } from '../../../support/api.js';
import { differs, foreignViolation, wasRaced } from '../../books.js';
import { HOST_NAMESPACE } from '../../layout.js';
import { until } from '../../stage.js';
import type { Scenario, World } from '../scenario.js';

const CRDS = 'config/operator/crds';
const OPERATOR_NAMESPACE = 'vcsync-system';
const apiVersion = 'vcsync.io/v1alpha1';
const TENANT = { apiVersion, kind: 'Tenant', metadata: { namespace: HOST_NAMESPACE, name: 'dev' } };
const RESOURCES = [
  ...['serviceaccounts', 'secrets', 'configmaps', 'services', 'deployments', 'statefulsets'],
  ...['roles', 'rolebindings', 'clusterroles', 'clusterrolebindings'],
];

const conditionOf = (object: any, type: string) => object.status?.conditions?.find((one: any) => one.type === type);

async function releaseObjects(host: Api): Promise<string[]> {
  const lists = await Promise.all(RESOURCES.map(async (one) => host.list(one, undefined, 'vcsync.io/release=dev')));
  return lists.flatMap((list, index) => list.map(({ metadata }) => `${RESOURCES[index]} ${metadata.name}`));
}

/** Creates what the release's Pods would: the Secret that is kept with the data, and copies of a ConfigMap and a PVC. */
async function addData({ host, notes }: World) {
  const { tenantName } = (await host.read(TENANT)).status;
  const createCopy = async (resource: string, rest: object) => {
    const served = await host.discovery.resource(resource);
    const mapper = toHostMapper({ name: tenantName, hostNamespace: HOST_NAMESPACE }, served, 'translate');
    const source = { apiVersion: 'v1', kind: served.kind, metadata: { namespace: 'red', name: 'app', uid: resource } };
    return host.create({
      ...source,
      metadata: { ...mapper.copyOf(source.metadata), ...mapper.marks(source) },
      ...rest,
    });
  };
  const metadata = { namespace: HOST_NAMESPACE, name: 'dev-authority', labels: { 'vcsync.io/release': 'dev' } };
  notes.authority = await host.create({ apiVersion: 'v1', kind: 'Secret', metadata });
  notes.configMap = await createCopy('configmaps', {});
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  notes.claim = await createCopy('persistentvolumeclaims', { spec });
  notes.tenantName = tenantName;
}

const installAndRemove: Omit<Scenario, 'name'> = {
  async install({ host }) {
    for (const file of readdirSync(CRDS)) {
      const crd = await host.create(parse(readFileSync(`${CRDS}/${file}`, 'utf8')));
      await until(file, async () => conditionOf(await host.read(crd), 'Established')?.status === 'True');
    }
    host.discovery.invalidate();
    // The programs get this process's PATH, and the operator needs Helm.
    process.env.PATH = await pathWithRenderers();
    await host.createNamespace(OPERATOR_NAMESPACE);
    await host.create({ apiVersion, kind: 'TenantClass', metadata: { name: 'standard' }, spec: {} });
  },
  async setUp({ host, notes }) {
    const metadata = { namespace: HOST_NAMESPACE, name: 'dev-foreign' };
    notes.foreign = await host.create({ apiVersion: 'v1', kind: 'Secret', metadata });
  },
  programs: {
    async operator(launch, { host }) {
      // The Lease of an operator that was killed would take 15 s to expire.
      const lease = await host.get('leases', OPERATOR_NAMESPACE, 'vcsync-operator');
      if (lease) await host.patch(lease, { spec: { holderIdentity: null } });
      return ['operator', '--kubeconfig', launch.kubeconfig('host'), '-n', OPERATOR_NAMESPACE];
    },
  },
  /** Writes what the controller manager would, once the Pods of a workload run. */
  async tend({ host }) {
    const workloads = [...(await host.list('deployments')), ...(await host.list('statefulsets'))];
    const starting = workloads.filter(({ metadata, status }) => status.observedGeneration !== metadata.generation);
    for (const workload of starting) {
      const { replicas } = workload.spec;
      const counts = { replicas, readyReplicas: replicas, availableReplicas: replicas, updatedReplicas: replicas };
      await host.setStatus(workload, { observedGeneration: workload.metadata.generation, ...counts }).catch(wasRaced);
    }
    return starting.length > 0;
  },
  steps: [
    {
      name: 'create a Tenant',
      act: async ({ host }) => host.create({ ...TENANT, spec: { className: 'standard' } }),
      isDone: async ({ host }) => conditionOf(await host.read(TENANT), 'Ready')?.status === 'True',
    },
    {
      name: 'delete the Tenant',
      async act(world) {
        await addData(world);
        await world.host.delete(TENANT);
      },
      isDone: async ({ host }) => !(await host.read(TENANT)),
    },
  ],
  async check({ host, notes }) {
    const kept = (await host.read(notes.authority))?.metadata.annotations?.['vcsync.io/kept-tenant'];
    const claim = await host.read(notes.claim);
    const stored = (await host.list('secrets', OPERATOR_NAMESPACE)).map(({ metadata }) => metadata.name);
    return [
      ...differs('what is left of the release', await releaseObjects(host), ['secrets dev-authority']),
      ...differs("the list of the operator's Secrets", stored, []),
      ...differs('the copy of the ConfigMap', await host.read(notes.configMap), undefined),
      ...differs('the PVC that is kept', claim?.metadata.uid, notes.claim.metadata.uid),
      ...differs('the tenant of the data that is kept', kept && JSON.parse(kept).tenantName, notes.tenantName),
      ...[foreignViolation(notes.foreign, await host.read(notes.foreign)) ?? []].flat(),
    ];
  },
  async neededBy({ host }, _side, { resource, namespace, name }) {
    const tenant = await host.read(TENANT);
    if (tenant && !tenant.metadata.deletionTimestamp) return 'the Tenant';
    if (resource === 'persistentvolumeclaims' || name === 'dev-authority') return 'the data that is kept';
    // Without its stored manifests and its record, the operator may not find the rest of the release.
    const rest = namespace === OPERATOR_NAMESPACE ? await releaseObjects(host) : [];
    const left = rest.find((one) => one !== 'secrets dev-authority');
    if (left) return `the removal of ${left}`;
    // A syncer that still runs would create the copy again.
    const isCopy = resource === 'configmaps' && name!.startsWith('app-red-');
    return isCopy && (await host.get('deployments', HOST_NAMESPACE, 'dev-syncer')) ? 'the syncer' : undefined;
  },
};

/** Both steps run in every case, so that the removal shows whatever a disturbed installation has left behind. */
const withCasesFor = (name: string, stepIndex: number): Scenario => ({
  ...installAndRemove,
  name,
  steps: installAndRemove.steps.map((step, index) => ({ ...step, hasNoCases: index !== stepIndex })),
});

export const operatorCreate = withCasesFor('operator-create', 0);
export const operatorDelete = withCasesFor('operator-delete', 1);
