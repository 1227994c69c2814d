import { expect, it, onTestFinished } from 'vitest';
import { startProxy } from '../support/proxy.js';
import { useClusters } from '../support/world.js';
import { newClass, OPERATOR_NAMESPACE, OPERATOR_USER, prepareHost, startOperator, tenantIn } from './operator.js';

const world = useClusters({ host: {} });

it('does not install a deleted Tenant again when the host shows an earlier state', async () => {
  const { host } = world;
  await prepareHost(host);
  const proxy = await startProxy(host.plane, { user: OPERATOR_USER, groups: [] });
  onTestFinished(async () => proxy.close());
  const operator = await startOperator(host, proxy.kubeconfig);
  const tenant = await tenantIn(host);
  await tenant.create(await newClass(host));
  await tenant.reaches('Ready', 'ControlPlaneNotReady');
  const earlier = await tenant.read();
  const stored = await host.get('secrets', OPERATOR_NAMESPACE, `vcsync.release.${tenant.namespace}.dev`);
  await tenant.delete();

  proxy.clearRequests();
  const { apiVersion, metadata } = earlier;
  const list = { apiVersion, kind: 'TenantList', metadata: { resourceVersion: metadata.resourceVersion } };
  proxy.on({ verb: 'list', resource: 'tenants' }, { body: { ...list, items: [earlier] } });
  proxy.on({ verb: 'get', name: stored.metadata.name }, { body: stored });
  proxy.hold({ verb: 'watch', resource: 'tenants' });
  proxy.breakWatches(410, { resource: 'tenants' });
  const creates = () => proxy.requests({ verb: 'create', write: true }).filter(({ resource }) => resource !== 'events');
  await expect.poll(() => operator.output.stderr.includes('an earlier state') || creates().length > 0).toBe(true);
  expect(creates().map(({ resource, name }) => `${resource} ${name}`)).toEqual([]);
  expect(await tenant.workloads()).toEqual([]);
});
