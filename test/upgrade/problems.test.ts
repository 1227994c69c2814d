// The first release left a tenant with a Pod's token Secret, two bundles with history, and a stored verdict for each
// sort of problem, and a second tenant whose brake is set. The webhook that refused its writes is gone, so a write that
// is sent again succeeds and shows. A verdict is found by its route's id and the `#` suffix, and its basis holds the
// label of the refused write, such as `its status`.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { beforeAll, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { fixture, followWrites, restore, setDateAfter, USER } from './format-1.js';

const world = useClusters({ host: {}, virtual: {} });
const allWrites = followWrites(() => ({ host: world.host, virtual: world.virtual }));
const MINUTE_MS = 60_000;
const [, TOKENS] = Object.entries<any>(fixture('problems/host')).find(([key]) => key.includes('/tokens-with-token-'))!;
const OWNED_PODS = [
  'no-debug-golden-golden-6obnwer5jg3',
  'no-gates-golden-golden-m65cuy2bgo4',
  'no-node-golden-golden-noqhcixz7cj',
  'no-placement-golden-golden-vw4hppknral',
  'no-resize-golden-golden-pkdodxupjhh',
  'no-status-golden-golden-a3z4vwu6ysv',
  'token-taken-golden-golden-bruudzb2hyu',
  'with-token-golden-golden-nvzbjqdtw3x',
];

let configFile: string;

beforeAll(async () => {
  const config = fixture('problems/config');
  config.host.kubeconfig = await restore(world.host, 'problems/host');
  const kubeconfig = await restore(world.virtual, 'problems/virtual');
  for (const tenant of config.tenants) tenant.kubeconfig = kubeconfig;
  configFile = world.sandbox.addFile('problems.json', JSON.stringify(config));
});

const command = async (name: string, ...args: string[]) => vcsync([name, '-c', configFile, '-o', 'json', ...args]);
/** The first release, too, asks for a token at each start for the Pod whose token Secret's name is taken. */
const writes = async () => (await allWrites()).filter((write) => !write.includes('serviceaccounts/token'));

it('sends no refused write again and repeats no Event, and still reports each problem', async () => {
  setDateAfter(TOKENS, MINUTE_MS);
  const { json } = await command('sync');
  // These writes are new since then: a PVC's binding has the annotation `vcsync.io/bound-to` too, so it is not the write
  // that was refused, and a refused Pod or ephemeral container shows the reasons in its status.
  // That container gets one Event as it ends. Each Pod gets an owner.
  expect((await writes()).sort()).toEqual([
    'host: create secrets vcsync.pod-owner.golden',
    ...OWNED_PODS.map((name) => `host: patch pods ${name}`),
    'host: update secrets vcsync.tenant.golden',
    'host: update secrets vcsync.tenant.golden',
    expect.stringMatching(/^virtual: create events no-debug-/),
    'virtual: patch persistentvolumeclaims no-binding',
    'virtual: patch pods/status no-debug',
    'virtual: patch pods/status privileged',
  ]);
  expect(json.errors).toEqual([]);
  expect(json.changes.map(({ action, kind, source }: any) => `${action} ${kind} ${source.name}`).sort()).toEqual([
    'blocked ConfigMap taken',
    'blocked Secret braked-1',
    'blocked Secret braked-2',
    'blocked Secret braked-3',
    'blocked Secret pull',
    'blocked Secret token-taken',
    'patch PersistentVolumeClaim no-binding-golden-golden-wjbgyj2etkp',
    'patch Pod no-debug',
    'patch Pod no-debug-golden-golden-6obnwer5jg3',
    'patch Pod token-taken',
    'patch Pod with-token',
    'refused ConfigMap no-patch',
    'refused PersistentVolumeClaim no-finalizer',
    'refused Pod no-end',
    'refused Pod no-gates',
    'refused Pod no-node',
    'refused Pod no-placement',
    'refused Pod no-removal',
    'refused Pod no-resize',
    'refused Pod no-status',
    'refused Pod privileged',
  ]);
});

it('has given each running Pod its owner with a patch that changes nothing else', async () => {
  const { name, uid } = (await world.host.get('secrets', 'golden', 'vcsync.pod-owner.golden')).metadata;
  const patches = (await world.host.plane.writes(USER)).filter((one) => one.resource === 'pods' && !one.subresource);
  const metadata = {
    resourceVersion: expect.any(String),
    ownerReferences: [{ apiVersion: 'v1', kind: 'Secret', name, uid }],
  };
  expect(patches.map(({ body }) => body)).toEqual(OWNED_PODS.map(() => ({ metadata })));
  for (const pod of OWNED_PODS) {
    const stored = fixture('problems/host')[`/pods/golden/${pod}`];
    expect((await world.host.read(stored)).metadata.uid).toBe(stored.metadata.uid);
  }
});

it("shows a bundle's history as that release did", async () => {
  const { json } = await command('history', '--tenant', 'golden', '--bundle', 'base');
  expect(json).toMatchObject(fixture('problems/history'));
});

it("renews a Pod's token under its stored key, and leaves the Pod alone", async () => {
  setDateAfter(TOKENS, 24 * 60 * MINUTE_MS);
  await command('sync');
  expect(await writes()).toEqual([`host: patch secrets ${TOKENS.metadata.name}`]);
  const { data } = await world.host.read(TOKENS);
  expect(Object.keys(data)).toEqual(Object.keys(TOKENS.data));
  expect(data).not.toEqual(TOKENS.data);
});

it("goes on with a bundle's history, and prunes by its stored inventory", async () => {
  const config = JSON.parse(readFileSync(configFile, 'utf8'));
  config.tenants[0].bundles[0].source.inline = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'next' } }];
  await vcsync(['sync', '-c', world.sandbox.addFile('next.json', JSON.stringify(config))]);
  expect((await writes()).filter((write) => write.includes(' configmaps ') && !write.includes('dry '))).toEqual([
    'virtual: create configmaps next',
    'virtual: delete configmaps base',
  ]);
  const { data } = await world.host.get('secrets', 'golden', 'vcsync.tenant.golden.bundle.base');
  const { history } = JSON.parse(gunzipSync(Buffer.from(data['record.json.gz'], 'base64')).toString()).runs;
  expect(history.map(({ number, result }: any) => `${number} ${result}`)).toEqual([
    '4 succeeded',
    '3 succeeded',
    '2 failed',
    '1 succeeded',
  ]);
});
