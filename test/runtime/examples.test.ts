import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { readYamlFile } from '../../src/yaml/documents.js';
import { vcsync } from '../support/program.js';
import { useClusters } from '../support/world.js';

const world = useClusters({ source: {}, east: {}, west: {}, south: {} });

const example = (name: string) => world.sandbox.addFile(name, readFileSync(`config/examples/${name}`, 'utf8'));
const kubeconfig = (name: string, { plane }: (typeof world)['source']) =>
  world.sandbox.addFile(`${name}.kubeconfig`, readFileSync(plane.kubeconfig, 'utf8'));

it('storageclasses-to-many.yaml feeds the shared classes to three clusters', async () => {
  const efs: any = (await readYamlFile('config/examples/efs-storageclass.yaml'))[0]?.value;
  await world.source.create({ ...efs, metadata: { name: 'efs', labels: { shared: 'true' } } });
  await world.source.create({ ...efs, metadata: { name: 'private' } });
  const existing = await world.west.create(efs);

  const { status, json } = await vcsync(['sync', '-c', example('storageclasses-to-many.yaml'), '-o', 'json']);
  expect([status, json.changes.map(({ tenant, action }: any) => `${tenant} ${action}`)]).toEqual([
    0,
    ['to-east create', 'to-south create', 'to-west adopt'],
  ]);
  for (const target of [world.east, world.west, world.south])
    expect(await target.list('sc')).toMatchObject([{ metadata: { name: 'efs' }, parameters: efs.parameters }]);
  expect((await world.west.read(efs)).metadata.uid).toBe(existing.metadata.uid);
});

it('mirror.yaml mirrors every ConfigMap of the tenant', async () => {
  kubeconfig('host', world.east);
  kubeconfig('team-a', world.source);
  await world.east.createNamespace('team-a');
  await world.source.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'hello', namespace: 'default' },
    data: { to: 'world' },
  });

  expect((await vcsync(['sync', '-c', example('mirror.yaml')])).status).toBe(0);
  expect((await world.east.list('cm', 'team-a')).map(({ data }) => data)).toContainEqual({ to: 'world' });
});
