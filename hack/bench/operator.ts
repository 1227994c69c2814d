// The operator on a host that has no node, so no Tenant becomes ready. It needs `helm` on PATH.
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { CRDS } from '../../src/converge/cluster-client.js';
import { isConditionTrue } from '../../src/kinds/readiness.js';
import type { Cluster } from '../../src/kube/client/cluster.js';
import { connect } from '../../src/kube/client/connect.js';
import { NAMESPACES } from '../../src/kube/namespaces.js';
import { apiVersionOf, type KubeObject, type ObjectName, type Resource } from '../../src/kube/object.js';
import { TENANT_CLASSES, TENANTS } from '../../src/operator/api/resources.js';
import { startSandbox } from '../../src/sandbox/sandbox.js';
import { readYamlFile } from '../../src/yaml/documents.js';
import { figure, medians, secondsOf, worstCaseFigure, type Benchmark } from './figures.js';
import { Syncer } from './syncer.js';

const CRD_FOLDER = fileURLToPath(new URL('../../config/operator/crds/', import.meta.url));
const USER = 'operator';
const IDLE_SECONDS = 10;

async function createTenants(host: Cluster, count: number): Promise<void> {
  const create = async (resource: Resource, metadata: ObjectName, spec = {}): Promise<unknown> =>
    host.create(resource, { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { ...metadata }, spec });
  for (const file of readdirSync(CRD_FOLDER))
    for (const { value } of await readYamlFile(CRD_FOLDER + file)) await host.create(CRDS, value as KubeObject);
  while (!(await host.list(CRDS)).every((crd) => isConditionTrue(crd, 'Established'))) await sleep(100);
  const values = { networkPolicy: { enabled: true }, limitRange: { enabled: true } };
  await create(TENANT_CLASSES, { name: 'standard' }, { values });
  for (let index = 0; index < count; index++) {
    const name = `team-${index}`;
    await create(NAMESPACES, { name });
    await create(TENANTS, { namespace: name, name }, { className: 'standard' });
  }
}

export const operator =
  (count: number): Benchmark =>
  async (settings) =>
    medians(settings.runs, async () => {
      const sandbox = await startSandbox(settings);
      const started: Syncer[] = [];
      try {
        const plane = await sandbox.addCluster({ name: 'host' });
        const host = await connect({ label: 'the host', kubeconfig: plane.kubeconfig, env: {} });
        const args = ['operator', '--kubeconfig', await plane.kubeconfigFor(USER, { groups: ['system:masters'] })];
        const writes = async (): Promise<number> =>
          (await plane.writes(USER)).filter(({ resource }) => resource !== 'leases').length;
        await createTenants(host, count);

        const first = new Syncer(args, settings);
        started.push(first);
        const installSeconds = await secondsOf(async () => {
          await first.caughtUp();
          while (!(await host.list(TENANTS)).every((tenant) => isConditionTrue(tenant, 'Applied'))) await sleep(1000);
        });
        await sleep(IDLE_SECONDS * 1000);
        const installed = await first.usage();
        await first.stop();
        host.close();

        const writesBefore = await writes();
        const second = new Syncer(args, settings);
        started.push(second);
        const restartSeconds = await second.caughtUp();
        await sleep(IDLE_SECONDS * 1000);
        const restarted = await second.usage();
        await sleep(IDLE_SECONDS * 1000);
        const idle = await second.usage();
        return [
          figure(`install ${count} Tenants, s`, installSeconds),
          worstCaseFigure('install, peak MiB', installed.peakMiB, 300),
          figure('restart, s', restartSeconds),
          worstCaseFigure('restart, peak MiB', idle.peakMiB, 300),
          worstCaseFigure('restart, writes', (await writes()) - writesBefore, 0),
          figure('idle, % of a core', (100 * (idle.cpuSeconds - restarted.cpuSeconds)) / IDLE_SECONDS),
        ];
      } finally {
        await Promise.all(started.map(async (process) => process.stop()));
        await sandbox.stop();
      }
    });
