import { readdirSync, readFileSync } from 'node:fs';
import { expect, vi } from 'vitest';
import { pathWithRenderers } from '../bundle/programs.js';
import { objectsIn, renderChart } from '../chart/helm.js';
import type { Api } from '../support/api.js';
import { spawnVcsync } from '../support/program.js';
import { uniqueName } from '../support/world.js';

const CRDS = 'config/operator/crds';
/** `renderChart` installs into this namespace. */
export const OPERATOR_NAMESPACE = 'tenants';
export const OPERATOR_USER = `system:serviceaccount:${OPERATOR_NAMESPACE}:vcsync-operator`;

export async function installCrds(host: Api) {
  for (const file of readdirSync(CRDS)) {
    const [crd] = objectsIn(readFileSync(`${CRDS}/${file}`, 'utf8'));
    if (!(await host.read(crd))) await host.create(crd);
    await vi.waitUntil(async () => conditionOf(await host.read(crd), 'Established')?.status === 'True', 60_000);
    // Discovery shows a kind some time after its CRD is established.
    await vi.waitFor(async () => {
      host.discovery.invalidate();
      await host.list(crd.metadata.name);
    }, 60_000);
  }
}

/** Installs the CRDs, and the RBAC permissions of the operator's own chart. */
export async function prepareHost(host: Api) {
  await installCrds(host);
  await host.createNamespace(OPERATOR_NAMESPACE);
  for (const object of await renderChart('config/operator', {}, 'vcsync-operator'))
    if (object.kind !== 'Deployment') await host.create(object);
}

export async function startOperator(host: Api, kubeconfig?: string) {
  const flags = ['--kubeconfig', kubeconfig ?? (await host.plane.kubeconfigFor(OPERATOR_USER)), '--listen=127.0.0.1:0'];
  const process = spawnVcsync(['operator', ...flags, '-n', OPERATOR_NAMESPACE], { PATH: await pathWithRenderers() });
  await expect.poll(() => process.logs().some(({ msg }) => msg === 'caught up'), { timeout: 90_000 }).toBe(true);
  const metrics = async () => (await process.fetch('/metrics')).text;
  const renders = async () => Number(/^vcsync_operator_renders_total (\d+)/m.exec(await metrics())![1]);
  return { ...process, metrics, renders };
}

export const conditionOf = (object: any, type: string): any =>
  object?.status?.conditions?.find((condition: any) => condition.type === type);

export async function newClass(host: Api, spec: object = {}, name = uniqueName('class')) {
  return host.create({ apiVersion: 'vcsync.io/v1alpha1', kind: 'TenantClass', metadata: { name }, spec });
}

/** A Tenant named `dev`, in a new namespace. It does not exist until `create` is called. */
export async function tenantIn(host: Api, stem = 'team') {
  const namespace = uniqueName(stem);
  await host.createNamespace(namespace);
  const object = { apiVersion: 'vcsync.io/v1alpha1', kind: 'Tenant', metadata: { namespace, name: 'dev' } };
  const tenant = {
    namespace,
    object,
    create: async (tenantClass: any, spec: object = {}) =>
      host.create({ ...object, spec: { className: tenantClass.metadata.name, ...spec } }),
    read: async () => host.read(object),
    edit: async (spec: object) => host.patch(object, { spec }),
    get: async (resource: string, part: string) => host.get(resource, namespace, `dev-${part}`),
    workloads: async () => [
      ...(await host.list('deployments', namespace)),
      ...(await host.list('statefulsets', namespace)),
    ],
    /** Waits until a condition has this reason for the present generation, and returns the condition. */
    async reaches(type: string, reason: string) {
      let condition: any;
      const current = async () => {
        const live = await tenant.read();
        condition = conditionOf(live, type);
        return { ...condition, isCurrent: condition?.observedGeneration === live.metadata.generation };
      };
      await expect.poll(current, { interval: 150, timeout: 60_000 }).toMatchObject({ reason, isCurrent: true });
      return condition;
    },
    /** Writes what the controller manager would, once every Pod of the present templates runs. */
    async runPods() {
      for (const workload of await tenant.workloads()) {
        const { replicas } = workload.spec;
        const counts = { replicas, readyReplicas: replicas, availableReplicas: replicas, updatedReplicas: replicas };
        await host.setStatus(workload, { observedGeneration: workload.metadata.generation, ...counts });
      }
    },
    async becomesReady() {
      await tenant.reaches('Applied', 'Applied');
      await tenant.runPods();
      await tenant.reaches('Ready', 'Ready');
    },
    async delete() {
      await host.delete(object);
      await expect.poll(tenant.read, { interval: 150 }).toBeUndefined();
    },
    eventReasons: async () => (await host.events(await tenant.read())).map(({ reason }) => reason),
  };
  return tenant;
}
