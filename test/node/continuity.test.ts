import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, it, onTestFinished } from 'vitest';
import {
  fetchIn,
  IDLE,
  newNamespace,
  pod,
  podSpec,
  runsOf,
  server,
  service,
  sharedTenant,
  statefulSet,
  workload,
} from './fixtures.js';
import { run, VCSYNC, type Kubectl } from './programs.js';
import { expectInvisibleRestart } from './restart.js';
import { IMAGE } from './tenant.js';

const tenant = sharedTenant();
const SYNCER = `deployment/${tenant.name}-syncer`;

/** One request after another, each on a new connection and with a new look-up. It logs one line for each. */
const POLL = `
  const ask = () => new Promise((resolve) => {
    const request = http.get(process.argv[1], { agent: false, signal: AbortSignal.timeout(30000) }, (answer) =>
      stream.consumers.text(answer).then((text) => resolve(answer.statusCode + ' ' + text.trim()), resolve));
    request.on('error', resolve);
  });
  stream.consumers = require('stream/consumers');
  (async () => { for (;;) { console.log(String(await ask())); await timers.promises.setTimeout(50); } })();`;

/** Starts a client in the cluster. Its first good answer is the start, since the Service must first be there. */
async function startPolling(kubectl: Kubectl, url: string) {
  await kubectl.create(pod('poller', podSpec({ image: IMAGE, command: ['node', '-e', POLL, url] })));
  const answers = async () => {
    const lines = (await kubectl.run('logs', 'poller')).split('\n').slice(0, -1);
    const first = lines.findIndex((line) => line.startsWith('200 '));
    return first < 0 ? [] : lines.slice(first);
  };
  const more = async (count: number) => expect.poll(async () => (await answers()).length).toBeGreaterThan(count + 20);
  await more(0);
  return async () => {
    await more((await answers()).length);
    return answers();
  };
}

async function apply(kubectl: Kubectl, objects: object[], ...args: string[]) {
  const command = [...VCSYNC, 'apply', ...kubectl.flags, '--name=app', '--wait', '-f', '-', '-o', 'json', ...args];
  return JSON.parse(await run(command, objects.map((object) => JSON.stringify(object)).join('\n---\n'))).changes;
}

it('an orphan swap of a StatefulSet fails no request, and restarts no container', async () => {
  const kubectl = await newNamespace(tenant);
  const rules = join(inject('shared').folder, 'rules.json');
  writeFileSync(rules, JSON.stringify({ replaceRules: [{ match: { kind: 'StatefulSet' }, strategy: 'orphan' }] }));
  await apply(kubectl, [service('db'), statefulSet('db')]);
  const answers = await startPolling(kubectl, 'http://db');
  const pods = async () => runsOf(await kubectl.list('pods', '-l', 'app=db'));
  const before = { set: await kubectl.get('statefulset', 'db'), pods: await pods() };

  const changed = statefulSet('db');
  Object.assign(changed.spec, { podManagementPolicy: 'OrderedReady' });
  const changes = await apply(kubectl, [service('db'), changed], '--rules', rules);

  expect(changes).toMatchObject([{ action: 'replace', strategy: 'orphan', kind: 'StatefulSet' }]);
  expect(new Set(await answers())).toEqual(new Set(['200 db-0', '200 db-1']));
  const { metadata } = await kubectl.get('statefulset', 'db');
  expect(metadata.uid).not.toBe(before.set.metadata.uid);
  expect((await kubectl.get('pod', 'db-0')).metadata.ownerReferences).toMatchObject([{ uid: metadata.uid }]);
  expect(await pods()).toEqual(before.pods);
});

it("replace grows a Helm release's volumes with no failed request, and Helm then upgrades and rolls back", async () => {
  const kubectl = await newNamespace(tenant);
  const chart = join(inject('shared').folder, 'db-chart');
  mkdirSync(join(chart, 'templates'), { recursive: true });
  writeFileSync(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name: 'db', version: '1.0.0' }));
  const set = statefulSet('db', '{{ .Values.size }}');
  Object.assign(set.metadata, { labels: { note: '{{ .Values.note }}' } });
  for (const object of [service('db'), set])
    writeFileSync(join(chart, 'templates', `${object.kind}.yaml`), `# ${object.kind}\n${JSON.stringify(object)}`);
  const helm = async (...args: string[]) => run(['helm', ...args, ...kubectl.flags]);
  const release = (size: string, note = 'first') => ['db', chart, `--set=size=${size},note=${note}`];
  await helm('install', ...release('1Gi'));
  await kubectl.rolledOut('statefulset/db');

  const name = (await kubectl.get('pvc', 'data-db-0')).spec.storageClassName;
  const hostClass = await tenant.host.get('storageclass', name);
  const setExpansion = async (allowVolumeExpansion: boolean | null) =>
    tenant.host.run('patch', 'storageclass', name, '-p', JSON.stringify({ allowVolumeExpansion }));
  onTestFinished(async () => {
    await setExpansion(hostClass.allowVolumeExpansion ?? null);
  });
  await setExpansion(true);
  await expect.poll(async () => (await kubectl.get('storageclass', name)).allowVolumeExpansion).toBe(true);
  const answers = await startPolling(kubectl, 'http://db');
  const pods = async () => runsOf(await kubectl.list('pods', '-l', 'app=db'));
  const before = await pods();
  await expect(helm('upgrade', ...release('2Gi'))).rejects.toThrow('updates to statefulset spec');

  const replace = [...VCSYNC, 'replace', '-f', '-', '--strategy', 'orphan', ...kubectl.flags];
  expect(await run(replace, await helm('template', ...release('2Gi')))).toContain('2 PVCs grown');

  expect(await kubectl.run('get', 'statefulset,secrets', '-o', 'yaml', '--show-managed-fields')).not.toMatch(
    /manager: vcsync|vcsync\.(io|replace)/,
  );
  const hostSize = async (claim: string) =>
    (await tenant.copyOf('pvc', kubectl.namespace, claim)).spec.resources.requests.storage;
  await expect.poll(async () => Promise.all(['data-db-0', 'data-db-1'].map(hostSize))).toEqual(['2Gi', '2Gi']);
  const note = async () => (await kubectl.get('statefulset', 'db')).metadata.labels.note;
  await helm('upgrade', ...release('2Gi'));
  await helm('upgrade', ...release('2Gi', 'second'));
  expect(await note()).toBe('second');
  // Revision 2 is the upgrade that failed.
  await helm('rollback', 'db', '3');
  expect(await note()).toBe('first');
  await kubectl.rolledOut('statefulset/db');
  expect(new Set(await answers())).toEqual(new Set(['200 db-0', '200 db-1']));
  expect(await pods()).toEqual(before);
});

it('a ConfigMap rollout fails no request', async () => {
  const kubectl = await newNamespace(tenant);
  const container = {
    ...server('echo $GREETING >/tmp/index.html'),
    envFrom: [{ configMapRef: { name: 'web' } }],
    // As on any cluster, a server must go on until the node has stopped sending to it.
    lifecycle: { preStop: { exec: { command: ['sleep', '10'] } } },
  };
  const objects = (GREETING: string) => [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'web' }, data: { GREETING } },
    service('web'),
    workload('Deployment', 'web', podSpec(container, { terminationGracePeriodSeconds: 12 })),
  ];
  await apply(kubectl, objects('old'));
  const answers = await startPolling(kubectl, 'http://web');

  await apply(kubectl, objects('new'));
  await expect.poll(async () => kubectl.list('pods', '-l', 'app=web')).toHaveLength(2);

  const seen = await answers();
  expect(new Set(seen)).toEqual(new Set(['200 old', '200 new']));
  expect(new Set(seen.slice(-20))).toEqual(new Set(['200 new']));
});

it("deleting the syncer's Pod restarts no container of the tenant, and sends no write", async () => {
  const kubectl = await newNamespace(tenant);
  await kubectl.create(
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'web' }, stringData: { PASSWORD: 'secret' } },
    ...[service('web'), service('db', { clusterIP: 'None' }), statefulSet('db')],
    workload('Deployment', 'web', podSpec({ ...server('true'), envFrom: [{ secretRef: { name: 'web' } }] })),
  );
  await Promise.all([kubectl.rolledOut('deployment/web'), kubectl.rolledOut('statefulset/db')]);

  await expectInvisibleRestart(tenant);

  await expect.poll(async () => kubectl.run('logs', 'db-0')).toBe('');
});

it("with no syncer the tenant's API stays up, and a Service made meanwhile works afterwards", async () => {
  const kubectl = await newNamespace(tenant);
  const scale = async (replicas: number) => tenant.host.run('scale', SYNCER, `--replicas=${replicas}`);
  onTestFinished(async () => {
    await scale(1);
  });
  await scale(0);
  await expect.poll(async () => tenant.podsOf('syncer')).toEqual([]);

  await kubectl.create(
    service('web'),
    pod('web', podSpec(server('echo hello >/tmp/index.html'))),
    pod('client', podSpec(IDLE)),
  );
  await scale(1);
  await tenant.host.rolledOut(SYNCER);

  await expect.poll(async () => fetchIn(kubectl, 'client', 'http://web')).toBe('hello');
});
