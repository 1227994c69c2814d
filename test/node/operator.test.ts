import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, it, onTestFinished } from 'vitest';
import { kubectlFor, run } from './programs.js';
import { BUSYBOX, IMAGE, tenantNamed, uniqueName } from './tenant.js';

const OPERATOR_CHART = fileURLToPath(new URL('../../config/operator', import.meta.url));
const API_VERSION = 'vcsync.io/v1alpha1';

const WEB = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: {
        terminationGracePeriodSeconds: 1,
        containers: [{ name: 'web', image: BUSYBOX, command: ['sleep', '3600'] }],
      },
    },
  },
};

it('gives a Tenant a working cluster that sleeps, wakes and is deleted', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'vcsync-operator-'));
  const tenant = tenantNamed(uniqueName('object'), folder);
  const { name, host } = tenant;
  const system = kubectlFor(uniqueName('operator'));
  const helm = async (...args: string[]) => run(['helm', ...args, '-n', system.namespace]);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') {
      console.log((await system.attempt('logs', '--tail=60', 'deployment/vcsync-operator')).stdout);
      console.log((await host.attempt('get', 'tenants', '-o', 'yaml')).stdout, await tenant.diagnosis());
    }
    await host.attempt('delete', 'tenants', '--all', '--timeout=60s');
    await host.attempt('delete', 'tenantclass', name);
    await helm('uninstall', 'vcsync-operator', '--ignore-not-found');
    await host.attempt('delete', 'namespace', name, system.namespace, '--wait=false');
    rmSync(folder, { recursive: true });
  });
  const [, repository, tag] = /^(.*):([^:/]+)$/.exec(IMAGE) ?? [];
  const image = `--set-string=image.repository=${repository},image.tag=${tag}`;
  await helm('install', 'vcsync-operator', OPERATOR_CHART, '--create-namespace', '--wait', '--timeout=4m', image);
  await host.run('create', 'namespace', name);
  await host.create({
    apiVersion: API_VERSION,
    kind: 'TenantClass',
    metadata: { name },
    spec: { values: { quota: { enabled: true }, limitRange: { enabled: true } } },
  });
  const reaches = async (condition: string) =>
    host.run('wait', `--for=condition=${condition}`, '--timeout=300s', `tenant/${name}`);
  const edit = async (spec: object) =>
    host.run('patch', 'tenant', name, '--type=merge', '-p', JSON.stringify({ spec }));
  const inTenant = tenant.in('default');
  const answer = async () => (await inTenant.attempt('exec', 'deployment/web', '--', 'echo', 'up')).stdout.trim();

  const startMs = performance.now();
  const seconds = () => ((performance.now() - startMs) / 1000).toFixed(0);
  await host.create({ apiVersion: API_VERSION, kind: 'Tenant', metadata: { name }, spec: { className: name } });
  await reaches('Ready');
  const readySeconds = seconds();
  const forwarding = await tenant.connect();
  onTestFinished(async () => {
    await forwarding.stop();
  });
  await inTenant.create(WEB);
  await expect.poll(answer).toBe('up');
  console.log(`The Tenant was ready after ${readySeconds} s, and ran a Pod after ${seconds()} s. The target is 60 s.`);
  expect(await host.run('get', 'tenants', '-A')).toMatch(new RegExp(`READY.*${name} .*True`, 's'));

  await edit({ sleep: true });
  await reaches('Sleeping');
  expect(await host.list('pods')).toEqual([]);
  await edit({ sleep: false, deletionPolicy: 'DeleteData' });
  await reaches('Ready');
  await expect.poll(answer).toBe('up');

  await host.run('delete', 'tenant', name, '--timeout=120s');
  const left = async () => host.run('get', 'pods,services,secrets,pvc,deployments,statefulsets', '-o', 'name');
  await expect.poll(left).toBe('');
});
