// The first release's `vcsync apply` left a record with an inventory, a name from `create-first`, a blocked change, and
// a replace that waits for a finalizer.
import { beforeAll, expect, it } from 'vitest';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';
import { fixture, fixturePath, followWrites, restore } from './format-1.js';

const world = useClusters({ cluster: {} });
const allWrites = followWrites(() => ({ cluster: world.cluster }));
const objectWrites = async () => (await allWrites()).filter((write) => !/dry |vcsync\.bundle\.shop/.test(write));

let kubeconfig: string;

beforeAll(async () => {
  kubeconfig = await restore(world.cluster, 'apply/cluster');
});

async function apply(items: any[] = fixture('apply/manifests').items) {
  const bundle = ['--name', 'shop', '-n', 'applied', '--prune', '--rules', fixturePath('apply/rules')];
  const stdin = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  return (await vcsync(['apply', '-f', '-', ...bundle, '--kubeconfig', kubeconfig, '-o', 'json'], { stdin })).json;
}

it('applies the same manifests with no write, and still reports their problems', async () => {
  const report = await apply();
  expect(await allWrites()).toEqual([]);
  expect(report).toMatchObject({ unchanged: 5, changes: [{ action: 'blocked' }, { action: 'failed' }] });
});

it('finishes the stored replace, with the label that another writer had given the old object', async () => {
  const old = await world.cluster.get('configmaps', 'applied', 'halfway');
  await world.cluster.patch(old, { metadata: { finalizers: null } });
  await apply();
  expect(await objectWrites()).toEqual(['cluster: create configmaps halfway']);
  expect(await world.cluster.read(old)).toMatchObject({ metadata: { labels: { team: 'x' } }, data: { value: '2' } });
});

it('drops a field by the stored memory, and prunes by the stored inventory and names', async () => {
  const items = fixture('apply/manifests').items.filter(({ metadata }: any) =>
    ['plain', 'login', 'replaced', 'halfway'].includes(metadata.name),
  );
  delete items[0].data.b;
  await apply(items);
  expect((await objectWrites()).sort()).toEqual([
    'cluster: delete configmaps blocked',
    'cluster: delete configmaps renamed-c467slzdchr',
    'cluster: delete deployments web',
    'cluster: patch configmaps plain',
  ]);
  expect((await world.cluster.get('configmaps', 'applied', 'plain')).data).toEqual({ a: '1' });
});
