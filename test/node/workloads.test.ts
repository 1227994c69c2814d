import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, it, onTestFinished } from 'vitest';
import {
  fetchIn,
  IDLE,
  newNamespace,
  pod,
  podSpec,
  server,
  service,
  sharedTenant,
  shell,
  statefulSet,
  statusWithToken,
  WITH_NODE,
  workload,
} from './fixtures.js';
import { kubectlFor, run, start, VCSYNC } from './programs.js';
import { tenantNamed, uniqueName } from './tenant.js';

const tenant = sharedTenant();

it("a Deployment serves HTTP through its Service's DNS name, at one address on both sides", async () => {
  const kubectl = await newNamespace(tenant);
  await kubectl.create(
    service('web', { type: 'NodePort' }),
    workload('Deployment', 'web', podSpec(server('echo hello >/tmp/index.html'))),
    pod('client', podSpec(IDLE)),
  );
  await Promise.all([kubectl.rolledOut('deployment/web'), kubectl.ready('client')]);
  await expect.poll(async () => fetchIn(kubectl, 'client', 'http://web')).toBe('hello');
  expect(await fetchIn(kubectl, 'client', `http://web.${kubectl.namespace}.svc.cluster.local`)).toBe('hello');

  const { spec } = await kubectl.get('service', 'web');
  expect((await tenant.copyOf('services', kubectl.namespace, 'web')).spec).toMatchObject({
    clusterIP: spec.clusterIP,
    ports: [{ nodePort: spec.ports[0].nodePort }],
  });
});

it("a StatefulSet's Pods find each other by their own names, and data survives a Pod's deletion", async () => {
  const kubectl = await newNamespace(tenant);
  await kubectl.create(service('db', { clusterIP: 'None' }), statefulSet('db'));
  await kubectl.rolledOut('statefulset/db');
  await expect.poll(async () => fetchIn(kubectl, 'db-0', 'http://db-1.db:8080')).toBe('db-1');
  await expect.poll(async () => fetchIn(kubectl, 'db-1', 'http://db-0.db:8080')).toBe('db-0');
  expect((await kubectl.list('pvc')).map(({ status }) => status.phase)).toEqual(['Bound', 'Bound']);

  await kubectl.exec('db-0', 'sh', '-c', 'echo precious >/data/kept');
  const before = await tenant.copyOf('pods', kubectl.namespace, 'db-0');
  await kubectl.run('delete', 'pod', 'db-0');
  await expect.poll(async () => kubectl.exec('db-0', 'cat', '/data/kept')).toBe('precious');
  expect((await tenant.copyOf('pods', kubectl.namespace, 'db-0')).metadata.uid).not.toBe(before.metadata.uid);

  await kubectl.run('delete', 'namespace', kubectl.namespace);
  await expect.poll(async () => kubectl.run('get', 'pv')).not.toContain(kubectl.namespace);
  await expect.poll(async () => tenant.host.run('get', 'pods,pvc,services,secrets')).not.toContain(kubectl.namespace);
  expect(await tenant.host.run('logs', `deployment/${tenant.name}-syncer`)).not.toMatch(
    new RegExp(`"level":"error".*${kubectl.namespace}`),
  );
});

it("a Pod calls the tenant's API with its own token, and cannot call the host's with it", async () => {
  const kubectl = await newNamespace(tenant);
  await kubectl.run('create', 'role', 'reader', '--verb=list', '--resource=pods');
  await kubectl.run(
    'create',
    'rolebinding',
    'reader',
    '--role=reader',
    `--serviceaccount=${kubectl.namespace}:default`,
  );
  await kubectl.create(pod('client', podSpec(WITH_NODE)), pod('lookup', podSpec(IDLE)));
  await kubectl.ready('client', 'lookup');
  const status = async (url: string, ca?: string) => statusWithToken(kubectl, 'client', url, ca);

  const path = `/api/v1/namespaces/${kubectl.namespace}`;
  expect(await status(`https://KUBERNETES_SERVICE_HOST:KUBERNETES_SERVICE_PORT${path}/pods`)).toBe(200);
  expect(await status(`https://kubernetes.default.svc${path}/pods`)).toBe(200);
  expect(await status(`https://kubernetes.default.svc${path}/secrets`)).toBe(403);
  const api = await tenant.host.get('service', `${tenant.name}-api`);
  expect(await kubectl.exec('lookup', 'nslookup', '-type=a', 'kubernetes.default.svc.cluster.local')).toContain(
    `Address: ${api.spec.clusterIP}`,
  );

  const hostApi = await kubectlFor('default').get('service', 'kubernetes');
  const hostCa = (await tenant.host.get('configmap', 'kube-root-ca.crt')).data['ca.crt'];
  expect(await status(`https://${hostApi.spec.clusterIP}/api`, hostCa)).toBe(401);
});

it('logs, exec, attach, port-forward and cp work', async () => {
  const kubectl = await newNamespace(tenant);
  const volume = [{ volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }] }, { volumes: [{ name: 'tmp', emptyDir: {} }] }];
  const secondTime =
    'if [ ! -e /tmp/ran ]; then touch /tmp/ran; echo first run; exit 1; fi; echo second run; sleep 3600';
  await kubectl.create(
    pod('web', podSpec(server('echo hello >/tmp/index.html; echo started'))),
    pod('crash', podSpec({ ...shell(secondTime), ...volume[0] }, volume[1])),
    pod('echo', podSpec({ ...shell('read line; echo "heard $line"'), stdin: true }, { restartPolicy: 'Never' })),
  );
  await kubectl.ready('web', 'echo');

  expect(await kubectl.run('logs', 'web')).toBe('started\n');
  const following = start(kubectl.command('logs', '--follow', 'web'));
  onTestFinished(async () => {
    await following.stop();
  });
  await following.printed(/started/);
  await kubectl.exec('web', 'sh', '-c', 'echo later >/proc/1/fd/1');
  await following.printed(/later/);
  await expect.poll(async () => kubectl.run('logs', 'crash')).toBe('second run\n');
  await expect.poll(async () => kubectl.run('logs', '--previous', 'crash')).toBe('first run\n');

  const script = 'tr a-z A-Z; echo problem >&2; exit 7';
  expect(await start(kubectl.command('exec', '-i', 'web', '--', 'sh', '-c', script), 'quiet').ended).toMatchObject({
    ...{ status: 7, stdout: 'QUIET' },
    stderr: expect.stringContaining('problem'),
  });
  await run(kubectl.command('attach', '-i', 'echo'), 'this\n');
  await expect.poll(async () => kubectl.run('logs', 'echo')).toBe('heard this\n');

  const forwarding = await kubectl.forward('pod/web', 8080);
  onTestFinished(async () => {
    await forwarding.stop();
  });
  expect(await (await fetch(`http://127.0.0.1:${forwarding.port}/`)).text()).toBe('hello\n');

  const [sent, received] = ['sent', 'received'].map((name) => join(inject('shared').folder, name)) as [string, string];
  writeFileSync(sent, randomBytes(3_000_000));
  await kubectl.run('cp', sent, 'web:/tmp/blob');
  await kubectl.run('cp', 'web:/tmp/blob', received);
  expect(readFileSync(received).equals(readFileSync(sent))).toBe(true);
});

it('connect runs a command with the kubeconfig, and passes its exit status on', async () => {
  const connect = [...VCSYNC, 'connect', tenant.name, '-n', tenant.name, '--'];
  const whoami = JSON.parse(await run([...connect, 'kubectl', 'auth', 'whoami', '-o', 'json']));
  expect(whoami.status.userInfo.username).toBe('admin');
  expect((await start([...connect, 'sh', '-c', 'exit 5']).ended).status).toBe(5);
});

it('the image holds what bundles need, and it all works on a read-only root', async () => {
  const script = `set -e; cd "$(mktemp -d)"; ! touch /app/file 2>/dev/null
    git init -q repo; cd repo; helm create chart >/dev/null; helm template x chart >all.yaml
    kustomize create --resources all.yaml; kustomize build | grep -c 'kind: Deployment'
    git add .; git -c user.name=test -c user.email=test@example.com commit -qm test
    ssh -G example.com 2>/dev/null | grep '^port'; test -s /etc/ssl/certs/ca-certificates.crt; id -u
    vcsync history -c /etc/vcsync/config.yaml --tenant ${tenant.name} --bundle coredns >/dev/null`;
  expect(await tenant.host.exec(`deployment/${tenant.name}-syncer`, 'sh', '-c', script)).toBe('1\nport 22\n1000');
});

it('the syncer alone serves a cluster that exists, and its uninstall deletes no copy', async () => {
  const kubectl = await newNamespace(tenant);
  const alone = tenantNamed(uniqueName('vcsync-alone'), inject('shared').folder);
  await alone.createNamespace();
  onTestFinished(async () => alone.remove());
  const { kubeconfig } = await tenant.files('kubeconfig');
  await alone.host.create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'access' },
    stringData: { kubeconfig },
  });
  const labels = { for: alone.name };
  await kubectl.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'note', labels }, data: { a: 'b' } });

  await alone.install({
    ...{ controlPlane: { enabled: false }, syncer: { kubeconfigSecret: 'access' } },
    tenant: { preset: 'none', toHost: { configmaps: { selector: { matchLabels: labels } } } },
  });
  await expect.poll(async () => alone.copies('configmaps')).toMatchObject([{ data: { a: 'b' } }]);
  await alone.uninstall();
  expect(await alone.copies('configmaps')).toHaveLength(1);
});
