// The host's metrics API is a stand-in server behind a real APIService: see metrics-stand-in.cjs. The aggregation layers
// of both clusters, the HorizontalPodAutoscaler controller and kubectl are real.
import { readFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import { IDLE, newNamespace, pod, podSpec, service, sharedTenant, workload } from './fixtures.js';
import { kubectlFor } from './programs.js';
import { expectInvisibleRestart } from './restart.js';
import { IMAGE, uniqueName } from './tenant.js';

const API_SERVICE = 'apiservice/v1beta1.metrics.k8s.io';

/** Serves the host's metrics API until the test ends. */
async function serveHostMetrics() {
  const name = uniqueName('metrics');
  const host = kubectlFor(name);
  await host.run('create', 'namespace', name);
  onTestFinished(async () => {
    await host.attempt('delete', 'clusterrolebinding', name);
    await host.run('delete', 'namespace', name, '--wait=false');
  });
  await host.run('create', 'clusterrolebinding', name, '--clusterrole=view', `--serviceaccount=${name}:default`);
  await host.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  const { caPem, certPem, keyPem } = await createServingCertificate([`stand-in.${name}.svc`]);
  const container = {
    image: IMAGE,
    command: ['node', '-e', readFileSync(new URL('metrics-stand-in.cjs', import.meta.url), 'utf8')],
    env: [
      { name: 'CERT', value: certPem },
      { name: 'KEY', value: keyPem },
    ],
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 30 },
  };
  await host.create(pod('stand-in', podSpec(container)), service('stand-in', { ports: [{ port: 8443 }] }));
  await host.ready('stand-in');
  await host.create({
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: { name: 'v1beta1.metrics.k8s.io' },
    spec: {
      group: 'metrics.k8s.io',
      version: 'v1beta1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { namespace: name, name: 'stand-in', port: 8443 },
      caBundle: btoa(caPem),
    },
  });
  // These hooks run in reverse order, so the APIService goes before its server and is never left unavailable.
  const stop = async () => {
    await host.run('delete', API_SERVICE, '--ignore-not-found');
  };
  onTestFinished(stop);
  await host.run('wait', '--for=condition=Available', '--timeout=120s', API_SERVICE);
  return { stop };
}

test("kubectl top shows the tenant's names, and a HorizontalPodAutoscaler scales a Deployment", async (context) => {
  const tenant = sharedTenant();
  context.skip((await tenant.host.attempt('get', API_SERVICE)).status === 0, 'the host has a metrics API of its own');
  const kubectl = await newNamespace(tenant);
  const web: any = workload('Deployment', 'web', podSpec({ ...IDLE, resources: { requests: { cpu: '10m' } } }), {
    replicas: 1,
  });
  web.spec.template.metadata.annotations = { 'stand-in/cpu': '30m' };
  await kubectl.create(web);
  const hostMetrics = await serveHostMetrics();
  await kubectl.rolledOut('deployment/web');

  const rowsOf = async (...args: string[]) =>
    (await kubectl.attempt(...args, '--no-headers')).stdout
      .split('\n')
      .flatMap((row) => (row ? [row.trim().split(/ +/)] : []));
  const [{ metadata, spec }] = await kubectl.list('pods');
  await expect
    .poll(async () => rowsOf('top', 'pods', '--containers'))
    .toEqual([[metadata.name, 'main', '30m', '10Mi']]);
  expect((await kubectl.get(API_SERVICE)).spec).toHaveProperty('caBundle');
  // The node's sum has the tenant's Pods, such as CoreDNS, and none of the host's.
  const cpuOfPods = async () => (await rowsOf('top', 'pods', '-A')).reduce((sum, row) => sum + parseInt(row[2]!), 0);
  const cpuOfNode = async () => parseInt((await rowsOf('top', 'node', spec.nodeName))[0]![1]!);
  await expect.poll(async () => (await cpuOfNode()) - (await cpuOfPods())).toBe(0);

  await kubectl.create({
    apiVersion: 'autoscaling/v1',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
      maxReplicas: 2,
      targetCPUUtilizationPercentage: 100,
    },
  });
  await expect.poll(async () => (await kubectl.get('deployment/web')).status.readyReplicas).toBe(2);
  await expect.poll(async () => rowsOf('top', 'pods', '-l', 'app=web')).toHaveLength(2);

  expect(await tenant.copyOf('services', 'kube-system', 'vcsync-metrics')).toBeUndefined();
  expect(await tenant.in('kube-system').list('events', '--field-selector=involvedObject.name=vcsync-metrics')).toEqual(
    [],
  );
  await expectInvisibleRestart(tenant);
  await expect.poll(async () => rowsOf('top', 'pods')).toHaveLength(2);

  await hostMetrics.stop();
  await expect.poll(async () => kubectl.run('get', API_SERVICE, '--ignore-not-found')).toBe('');
});
