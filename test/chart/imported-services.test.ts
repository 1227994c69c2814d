import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { configIn, named, render, rightsOf } from './helm.js';

const pods = { podSelector: { matchLabels: { app: 'db' } }, ports: [{ port: 5432 }] };
const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': 'shared' } };
const rule = { to: [{ namespaceSelector, podSelector: pods.podSelector }], ports: pods.ports };

const renderWith = async (mappings: object, importedServices: object = {}, toHost: object = {}) =>
  render({
    tenant: { toHost, fromHost: { services: { mappings } } },
    networkPolicy: { enabled: true, importedServices },
  });

it("admits the tenant's Pods, and not its API server, to the Pods behind an imported Service", async () => {
  const objects = await renderWith({ 'shared/db': 'default/postgres' }, { 'shared/db': pods });
  expect(named(objects, 'NetworkPolicy', 'team-a-tenant').spec.egress).toContainEqual(rule);
  expect(named(objects, 'NetworkPolicy', 'team-a-control-plane').spec.egress).not.toContainEqual(rule);
  expect(rightsOf(objects, 'team-a-syncer').filter((line) => line.startsWith('shared '))).toEqual([
    ...['get', 'list', 'watch'].map((verb) => `shared  services ${verb} db`),
    ...['get', 'list', 'watch'].map((verb) => `shared discovery.k8s.io endpointslices ${verb} `),
  ]);
});

it("lets the tenant's own NetworkPolicies allow the same", async () => {
  const objects = await renderWith({ 'shared/db': 'default/db' }, { 'shared/db': pods }, { networkpolicies: true });
  expect(parse(configIn(objects)).tenants[0].isolation.networkPolicy.egress).toContainEqual(rule);
});

it('admits the whole namespace for a mapping with *', async () => {
  const { spec } = named(await renderWith({ 'shared/*': 'shared/*' }), 'NetworkPolicy', 'team-a-tenant');
  expect(spec.egress).toContainEqual({ to: [{ namespaceSelector, podSelector: {} }] });
});

it.each(['kube-system/*', 'tenants/*'])('requires the Pods to be named for %s', async (from) => {
  await expect(renderWith({ [from]: 'shared/*' })).rejects.toThrow(`importedServices["${from}"]`);
  await expect(renderWith({ [from]: 'shared/*' }, { [from]: pods })).resolves.toBeDefined();
});

it('admits the namespace of a Service that it cannot read, except kube-system, and refuses a key that is not mapped', async () => {
  const mappings = { 'shared/db': 'default/db' };
  const { egress } = named(await renderWith(mappings), 'NetworkPolicy', 'team-a-tenant').spec;
  expect(egress).toContainEqual({ to: [{ namespaceSelector, podSelector: {} }] });
  await expect(renderWith({ 'kube-system/db': 'default/db' })).rejects.toThrow('importedServices["kube-system/db"]');
  await expect(renderWith(mappings, { 'shared/bd': pods })).rejects.toThrow('has the key shared/bd');
  expect(JSON.stringify(await renderWith(mappings, { 'shared/db': false }))).not.toContain('metadata.name":"shared');
});
