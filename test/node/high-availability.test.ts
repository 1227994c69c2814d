import { readFileSync } from 'node:fs';
import { beforeAll, expect, inject, it, onTestFailed } from 'vitest';
import { IDLE, pod, podSpec } from './fixtures.js';
import { run, start } from './programs.js';
import { IMAGE, tenantNamed, uniqueName } from './tenant.js';

const tenant = tenantNamed(uniqueName('ha'), inject('shared').folder);
const { host, name } = tenant;
const inTenant = tenant.in('default');
const PODS = [0, 1, 2].map((ordinal) => `${name}-control-plane-${ordinal}`);
const VALUES = {
  controlPlane: { replicas: 3 },
  tenant: { scheduling: 'tenant' },
  dns: { enabled: false },
  networkPolicy: { enabled: true },
  uninstall: { deleteData: true },
};
/** Only on the suite's own node can a test reach the container runtime. */
const canKillContainers = process.env.VCSYNC_TEST_AUDIT_LOG !== undefined;

beforeAll(async () => {
  await tenant.createNamespace();
  await tenant.install(VALUES).catch(async (error: unknown) => {
    console.error(await tenant.diagnosis());
    throw error;
  });
  const forwarding = await tenant.connect();
  return async () => {
    await forwarding.stop();
    await tenant.remove();
  };
});

async function writes() {
  const lines = (await host.run('logs', 'writer')).matchAll(/^(\S+) (\d+) (\S+)$/gm);
  return [...lines].map(([, name, atMs, outcome]) => ({ name: name!, atMs: Number(atMs), outcome }));
}

const acknowledged = async () => (await writes()).filter(({ outcome }) => outcome === '201');

async function writesGoOn() {
  const { length } = await acknowledged();
  await expect.poll(async () => (await acknowledged()).length).toBeGreaterThan(length + 3);
}

/** The member that has most recently won an election, by etcd's own log. Leadership is handed over by election too. */
async function etcdLeader() {
  const terms = await Promise.all(
    PODS.map(async (one) => {
      const wins = (await host.run('logs', one, '-c', 'etcd')).matchAll(/became leader at term (\d+)/g);
      return Math.max(0, ...[...wins].map(([, term]) => Number(term)));
    }),
  );
  return PODS[terms.indexOf(Math.max(...terms))]!;
}

async function replaced(one: string, act: () => Promise<unknown>) {
  const { uid } = (await host.get('pod', one)).metadata;
  await act();
  const uids = async () => (await tenant.podsOf('control-plane')).map(({ metadata }) => metadata.uid);
  await expect.poll(async () => (await uids()).filter((other) => other !== uid)).toHaveLength(3);
  await host.ready(...PODS);
}

const forceDelete = async (one: string) => host.run('delete', 'pod', one, '--force', '--grace-period=0');

/** No process gets the time to hand over. `kubectl delete --force` alone would still send SIGTERM first. */
async function crash(one: string) {
  const { initContainerStatuses, containerStatuses } = (await host.get('pod', one)).status;
  const ids = [...initContainerStatuses, ...containerStatuses]
    .filter(({ state }) => state.running)
    .map(({ containerID }) => containerID.replace('containerd://', ''));
  if (canKillContainers)
    await Promise.all(ids.map(async (id) => run(['ctr', '-n', 'k8s.io', 'tasks', 'kill', '-s', 'KILL', id])));
  await forceDelete(one);
}

it('loses no acknowledged write when each control-plane Pod is stopped, is killed, or loses its volume', async () => {
  onTestFailed(async () => {
    const logs = PODS.map(async (one) => host.attempt('logs', one, '--all-containers', '--prefix', '--tail=8'));
    console.log(await tenant.diagnosis(), ...(await Promise.all(logs)).map(({ stdout }) => stdout));
  });
  const writer = {
    image: IMAGE,
    command: ['node', '-e', readFileSync(new URL('write-loop.cjs', import.meta.url), 'utf8')],
    env: [{ name: 'API_ADDRESS', value: (await host.get('service', `${name}-api`)).spec.clusterIP }],
    volumeMounts: [{ name: 'admin', mountPath: '/admin' }],
  };
  const volumes = [{ name: 'admin', secret: { secretName: `${name}-kubeconfig` } }];
  await host.create(pod('writer', podSpec(writer, { volumes })));
  await inTenant.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  await inTenant.create(pod('app', podSpec(IDLE)));
  await Promise.all([host.ready('writer'), inTenant.ready('app')]);
  const app = await tenant.copyOf('pods', 'default', 'app');
  await expect.poll(async () => (await tenant.files('control-plane'))['etcd-cluster-state']).toBe('existing');
  await writesGoOn();

  const measure = async (what: string, act: () => Promise<unknown>) => {
    const before = (await acknowledged()).length;
    await act();
    await writesGoOn();
    const times = (await acknowledged()).slice(before - 1).map(({ atMs }) => atMs);
    const gaps = times.slice(1).map((toMs, index) => ({ toMs, ms: toMs - times[index]! }));
    const { toMs, ms } = gaps.reduce((longest, gap) => (gap.ms > longest.ms ? gap : longest));
    const failed = (await writes()).filter(({ atMs }) => atMs > toMs - ms && atMs < toMs).map(({ outcome }) => outcome);
    const until = new Date(toMs).toISOString();
    console.log(`${what}: the longest time without a successful write was ${ms} ms, until ${until} [${failed.join()}]`);
  };
  await measure('A rolling restart of all three Pods', async () => {
    await host.run('rollout', 'restart', `statefulset/${name}-control-plane`);
    await host.rolledOut(`statefulset/${name}-control-plane`);
  });
  const leader = await etcdLeader();
  const [second, third] = PODS.filter((one) => one !== leader) as [string, string];
  await measure("SIGKILL for etcd's leader", async () => replaced(leader, async () => crash(leader)));
  await measure('A forced deletion', async () => replaced(second, async () => forceDelete(second)));
  await measure('A lost volume', async () =>
    replaced(third, async () => {
      await host.run('delete', 'pvc', `data-${third}`, '--wait=false');
      await host.run('delete', 'pod', third);
    }),
  );
  expect(await host.run('logs', third, '-c', 'etcd-join')).toMatch(/^(Waiting.*\n)*Starting etcd: .*joins anew/);

  const names = (await acknowledged()).map((write) => write.name);
  for (const one of PODS) {
    const { port, stop } = await host.forward(`pod/${one}`, 6443);
    const stored = await inTenant.list('configmaps', '-l', 'loop', `--server=https://127.0.0.1:${port}`).finally(stop);
    const found = new Set(stored.map(({ metadata }) => metadata.name));
    expect(names.filter((write) => !found.has(write))).toEqual([]);
  }
  await host.run('delete', 'pod', 'writer', '--wait=false');

  const addresses = (await tenant.podsOf('control-plane')).map(({ status }) => status.podIP).sort();
  const endpoints = async () => (await inTenant.get('endpointslice', 'kubernetes')).endpoints;
  await expect.poll(async () => (await endpoints()).flatMap((one: any) => one.addresses).sort()).toEqual(addresses);
  const leases = (await tenant.in('kube-system').list('leases')).map(({ metadata }) => metadata.name);
  expect(leases).toEqual(expect.arrayContaining(['kube-controller-manager', 'kube-scheduler']));

  // The gateway answers, and the syncer has seen no older revision: the deletion brake would keep the Pod's copy.
  expect((await tenant.copyOf('pods', 'default', 'app')).metadata.uid).toBe(app.metadata.uid);
  expect(await inTenant.exec('app', 'echo', 'reached')).toBe('reached');
  await inTenant.run('delete', 'pod', 'app', '--timeout=120s');
  expect(await inTenant.run('events')).not.toContain('BrakeSet');
});

it('reaches every member for maintenance, and refuses a client without a certificate', async () => {
  const args = ['certificates', name, '--retry', '--etcd-layout=3-members', '--defragment'];
  const maintained = await host.attempt('exec', `deployment/${name}-certificates`, '--', 'vcsync', ...args);
  expect(maintained).toMatchObject({ status: 0, stderr: '' });

  const probe = `
    const options = { rejectUnauthorized: false, agent: false };
    https.get(process.argv[1], options, (answer) => console.log(answer.resume().statusCode)).on('error', (error) => console.log(error.code));`;
  for (const port of [2379, 2380]) {
    const url = `https://${PODS[0]}.${name}-control-plane:${port}/version`;
    const { stdout } = await start(host.command('exec', `deployment/${name}-syncer`, '--', 'node', '-e', probe, url))
      .ended;
    expect(stdout).toMatch(/ERR_SSL|ECONNRESET|EPIPE/);
  }
});

it("deletes every member's PVC with uninstall.deleteData", async () => {
  await tenant.uninstall();
  await expect.poll(async () => host.list('pvc')).toEqual([]);
});
