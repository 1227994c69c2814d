import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, it } from 'vitest';
import { parse } from 'yaml';
import { useOwnTenant } from './fixtures.js';
import { kubectlFor, run, start, VCSYNC } from './programs.js';

const tenant = useOwnTenant('access', {});
const MIB = 2 ** 20;
const LIMIT_MIB = 120;
const COMPONENTS = ['syncer', 'certificates'];
/** The nodes of another cluster may not be reachable from here. */
const isOwnNode = process.env.VCSYNC_TEST_AUDIT_LOG !== undefined;

const sum = (numbers: number[]) => numbers.reduce((total, one) => total + one, 0);

/** The memory of a component's Pod in MiB: the kubelet's working set, and the RSS of its container's processes. */
async function memoryOf(component: string) {
  const [{ metadata, spec }] = await tenant.podsOf(component);
  const stats = JSON.parse(await tenant.host.run('get', '--raw', `/api/v1/nodes/${spec.nodeName}/proxy/stats/summary`));
  const pod = stats.pods.find(({ podRef }: any) => podRef.uid === metadata.uid);
  const script = 'for p in /proc/[0-9]*; do [ $p = /proc/$$ ] || grep -s ^Rss: $p/smaps_rollup; done; true';
  const kibibytes = (await tenant.host.exec(metadata.name, 'sh', '-c', script)).match(/\d+/g)!.map(Number);
  return { workingSet: (pod?.memory?.workingSetBytes || NaN) / MIB, rss: sum(kibibytes) / 1024 };
}

it(`an idle tenant's syncer and certificates use at most ${LIMIT_MIB} MiB, by working set and by RSS`, async () => {
  let figures = '';
  const largerTotal = async () => {
    const parts = await Promise.all(COMPONENTS.map(memoryOf));
    const totals = (['workingSet', 'rss'] as const).map((measure) => {
      const values = parts.map((part) => part[measure]);
      return { total: sum(values), text: `${measure} ${values.map((value) => value.toFixed(1)).join(' + ')} MiB` };
    });
    figures = totals.map(({ text }) => text).join(', ');
    return Math.max(...totals.map(({ total }) => total));
  };
  try {
    // The kubelet's figures are a few seconds old, and a check of the certificates may be running.
    await expect.poll(largerTotal, { interval: 3000 }).toBeLessThanOrEqual(LIMIT_MIB);
  } finally {
    console.log(`Idle ${COMPONENTS.join(' + ')}: ${figures}`);
  }
});

it('a deleted Secret is created again by the next check, without a restart', async () => {
  const before = await tenant.podsOf('certificates');
  await tenant.host.run('delete', 'secret', `${tenant.name}-kubeconfig`);
  await tenant.host.run('wait', '--for=create', '--timeout=180s', `secret/${tenant.name}-kubeconfig`);
  expect((await tenant.podsOf('certificates'))[0].status.containerStatuses).toEqual(before[0].status.containerStatuses);
});

it("a ServiceAccount's kubeconfig works through a forwarded port, with its role only", async () => {
  const connect = [...VCSYNC, 'connect', tenant.name, '-n', tenant.name, '--service-account=people/ana'];
  const asAna = async (...args: string[]) => start([...connect, '--cluster-role=view', '--', 'kubectl', ...args]).ended;
  expect((await asAna('auth', 'whoami')).stdout).toContain('system:serviceaccount:people:ana');
  expect((await asAna('get', 'pods', '-A')).stdout).toContain('coredns');
  expect((await asAna('get', 'secrets')).stderr).toContain('Forbidden');
});

it.runIf(isOwnNode)('a kubeconfig works at once through a node port, also right after its URL is set', async () => {
  const file = join(inject('shared').folder, `${tenant.name}-direct.kubeconfig`);
  const connectDirectly = async (): Promise<string> => {
    await run([...VCSYNC, 'connect', tenant.name, '-n', tenant.name, '--write', file]);
    return parse(readFileSync(file, 'utf8')).clusters[0].cluster.server;
  };
  const whoami = async () => (await kubectlFor('default', file).attempt('auth', 'whoami')).stdout;
  const upgrade = async (...values: string[]) =>
    run(['helm', 'upgrade', tenant.name, 'config/chart', '-n', tenant.name, '--reuse-values', '--no-hooks', ...values]);

  await upgrade('--set=controlPlane.service.type=NodePort');
  const url = await connectDirectly();
  const { spec } = await tenant.host.get('service', `${tenant.name}-api`);
  expect(Number(new URL(url).port)).toBe(spec.ports[0].nodePort);
  // kube-proxy opens the port a moment after the Service has changed.
  await expect.poll(whoami).toContain('admin');

  await upgrade(`--set=controlPlane.url=${url}`);
  expect(await connectDirectly()).toBe(url);
  expect((await tenant.files('kubeconfig')).url).toBe(url);
  expect(await whoami()).toContain('admin');
});
