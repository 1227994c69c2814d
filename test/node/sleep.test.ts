import { afterAll, beforeAll, expect, inject, it } from 'vitest';
import {
  fetchIn,
  IDLE,
  newNamespace,
  pod,
  podSpec,
  server,
  service,
  shell,
  statefulSet,
  workload,
} from './fixtures.js';
import { run, start, VCSYNC } from './programs.js';
import { tenantNamed, uniqueName } from './tenant.js';

const tenant = tenantNamed(uniqueName('sleep'), inject('shared').folder);
const { name, host } = tenant;
let forwarding: Awaited<ReturnType<typeof tenant.connect>> | undefined;

beforeAll(async () => {
  await tenant.createNamespace();
  await tenant.install({});
  forwarding = await tenant.connect();
});
afterAll(async () => {
  await forwarding?.stop();
  await tenant.remove();
});

const job = (jobName: string, container: object, rest: object = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: jobName },
  spec: { backoffLimit: 0, template: { spec: podSpec(container, { restartPolicy: 'Never', ...rest }) } },
});

async function timed(command: string, ...flags: string[]) {
  const startMs = performance.now();
  await run([...VCSYNC, command, name, '-n', name, ...flags]);
  console.log(`vcsync ${command} took ${Math.round((performance.now() - startMs) / 1000)} s`);
}

it('a tenant sleeps with no Pod on the host, and wakes with its data, its addresses and no Job repeated', async () => {
  const kubectl = await newNamespace(tenant, 'shop');
  const database = statefulSet('db');
  await kubectl.create(
    service('db'),
    { ...database, spec: { ...database.spec, replicas: 1 } },
    service('web'),
    workload('Deployment', 'web', podSpec(server('echo web >/tmp/index.html')), { replicas: 1 }),
    pod('bare', podSpec(IDLE)),
    job('finished', shell('true')),
    job('interrupted', IDLE),
    // It succeeds during its grace period, when no syncer is running.
    job('late', shell('trap "exit 0" TERM; sleep 3600 & wait'), { terminationGracePeriodSeconds: 30 }),
  );
  const phases = async () =>
    (await kubectl.list('pods')).map(({ metadata, status }) => `${metadata.name.split('-')[0]} ${status.phase}`);
  await expect
    .poll(phases)
    .toEqual([
      'bare Running',
      'db Running',
      'finished Succeeded',
      'interrupted Running',
      'late Running',
      'web Running',
    ]);
  await kubectl.exec('db-0', 'sh', '-c', 'echo kept >/data/note');
  const addresses = async () =>
    (await host.list('services')).map(({ metadata, spec }) => [metadata.uid, spec.clusterIP]);
  const claims = async () => (await host.list('pvc')).map(({ metadata }) => metadata.uid);
  const before = { addresses: await addresses(), claims: await claims(), db: await kubectl.get('service', 'db') };

  const refused = await start([...VCSYNC, 'sleep', name, '-n', name]).ended;
  expect(refused.status).toBe(3);
  expect(refused.stdout).toMatch(/lost:\n {2}shop\/bare\n.*waking:\n {2}shop\/interrupted\n {2}shop\/late\n$/);
  await timed('sleep', '--yes');
  expect(await host.list('pods')).toEqual([]);

  await timed('wake');
  await expect
    .poll(phases)
    .toEqual(['db Running', 'finished Succeeded', 'interrupted Running', 'late Succeeded', 'web Running']);
  expect((await kubectl.list('jobs')).map(({ status }) => [status.succeeded, status.failed])).toEqual([
    [1, undefined],
    [undefined, undefined],
    [1, undefined],
  ]);
  const jobsOnHost = await host.list('pods', '-l', 'job-name');
  expect(jobsOnHost.map(({ metadata }) => metadata.labels['job-name'])).toEqual(['interrupted']);
  expect([await addresses(), await claims()]).toEqual([before.addresses, before.claims]);
  await expect
    .poll(async () => fetchIn(kubectl, 'deployment/web', `http://${before.db.spec.clusterIP}/note`))
    .toBe('kept');
  await expect.poll(async () => fetchIn(kubectl, 'db-0', 'http://web')).toBe('web');
});
