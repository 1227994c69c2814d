// chart.test.ts has a real API server accept the objects and Pods that these values render.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { checkConfig } from '../../src/runtime/setup/setup.js';
import { scratch } from '../start/files.js';
import { configIn, named, render } from './helm.js';

const values = parse(readFileSync('config/examples/production-values.yaml', 'utf8'));

it('installs what the production guide tells its reader to expect', async () => {
  const objects = await render(values);
  const countOf = (kind: string) => objects.filter((object) => object.kind === kind).length;
  expect(['ResourceQuota', 'LimitRange', 'NetworkPolicy'].map(countOf)).toEqual([2, 1, 7]);
  expect(named(objects, 'ResourceQuota', 'team-a-compute').spec.scopeSelector.matchExpressions).toEqual([
    { scopeName: 'PriorityClass', operator: 'NotIn', values: ['vcsync-control-plane'] },
  ]);

  // The guide's PodMonitor selects this label and port.
  const { replicas, template } = named(objects, 'Deployment', 'team-a-syncer').spec;
  expect(replicas).toBe(2);
  expect(template.metadata.labels).toMatchObject({ 'vcsync.io/component': 'syncer' });
  expect(template.spec.containers[0].ports).toContainEqual({ name: 'metrics', containerPort: 8080 });
  expect(named(objects, 'NetworkPolicy', 'team-a-syncer').spec.ingress).toContainEqual({ ports: [{ port: 8080 }] });
});

it('gives the syncer a valid config', async () => {
  const file = scratch().write('config.yaml', configIn(await render(values)));
  const { tenants } = await checkConfig(file, { env: {}, signal: new AbortController().signal });
  expect(tenants.map(({ tenant }) => tenant.name)).toEqual(['team-a']);
});

it('pins the images that the chart has by default', () => {
  const defaults = parse(readFileSync('config/chart/values.yaml', 'utf8'));
  for (const program of ['etcd', 'apiServer', 'controllerManager'])
    expect(values.controlPlane[program].image).toBe(defaults.controlPlane[program].image);
});
