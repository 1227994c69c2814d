// The node enforces no NetworkPolicy, so the policies and Pods on the host are given to an evaluator.
import { expect, it } from 'vitest';
import { allows } from '../traffic/evaluator.js';
import { IDLE, newNamespace, pod, podSpec, runsOf, useOwnTenant } from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';
import { uniqueName } from './tenant.js';

const tenant = useOwnTenant('limits', {
  networkPolicy: { enabled: true },
  tenant: {
    toHost: { runtimeclasses: true, ingresses: true, networkpolicies: true },
    isolation: { allow: { runtimeHandlers: ['runc'], hostnames: ['*.team.example.com'] } },
  },
});

const networking = (kind: string, name: string, spec: object) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind,
  metadata: { name },
  spec,
});

it("limits a tenant's RuntimeClasses, host names and NetworkPolicies, also across a restart", async ({
  onTestFinished,
}) => {
  const kubectl = await newNamespace(tenant);
  const copyOf = async (resource: string, name: string) => tenant.copyOf(resource, kubectl.namespace, name);
  const eventsOf = async (object: string) => kubectl.run('events', '--for', object);

  const [allowed, refused] = [uniqueName('runc'), uniqueName('kata')];
  const runtimeClass = (name: string, handler: string) => ({
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name },
    handler,
    overhead: { podFixed: { cpu: '10m', memory: '1Mi' } },
  });
  onTestFinished(async () => {
    await kubectl.attempt('delete', 'runtimeclass', allowed, refused);
  });
  await kubectl.create(
    runtimeClass(allowed, 'runc'),
    pod('web', podSpec(IDLE, { runtimeClassName: allowed })),
    runtimeClass(refused, 'kata'),
    pod('refused', podSpec(IDLE, { runtimeClassName: refused })),
    pod('db', podSpec(IDLE)),
    networking('Ingress', 'web', { rules: [{ host: 'web.team.example.com' }, { host: 'bank.example.com' }] }),
  );
  await kubectl.ready('web', 'db');
  expect((await copyOf('pods', 'web')).spec.overhead).toEqual({ cpu: '10m', memory: '1Mi' });
  expect(await eventsOf('pod/web')).not.toMatch(/Refused|MirroredInPart/);
  await expect
    .poll(async () => (await kubectl.get('pod', 'refused')).status.message)
    .toContain('isolation.allow.runtimeHandlers');

  await expect.poll(async () => eventsOf('ingress/web')).toContain('"bank.example.com" is not allowed');
  expect((await copyOf('ingresses', 'web')).spec.rules).toEqual([{ host: 'web.team.example.com' }]);

  const reachedFromWeb = async () => {
    const [policies, pods] = await Promise.all([tenant.host.list('networkpolicies'), tenant.host.list('pods')]);
    const labeled = (key: string, value: string) => {
      const found = pods.find(({ metadata }) => metadata.labels[key] === value && !metadata.deletionTimestamp);
      return { ip: found.status.podIP, pod: found };
    };
    const targets = {
      db: { to: labeled('app', 'db'), port: 5432 },
      api: { to: labeled('vcsync.io/component', 'control-plane'), port: 6443 },
      dns: { to: labeled('k8s-app', 'kube-dns'), port: 1053, protocol: 'UDP' },
      syncer: { to: labeled('vcsync.io/component', 'syncer'), port: 8080 },
      public: { to: { ip: '192.0.2.1' }, port: 80 },
      private: { to: { ip: '172.16.0.1' }, port: 80 },
    };
    const from = labeled('app', 'web');
    return Object.entries(targets).flatMap(([name, target]) =>
      allows({ policies }, { from, ...target }) ? [name] : [],
    );
  };
  const egress = (name: string, rules: object[]) =>
    networking('NetworkPolicy', name, {
      podSelector: { matchLabels: { app: 'web' } },
      policyTypes: ['Egress'],
      egress: rules,
    });
  const runs = runsOf([await copyOf('pods', 'web')]);
  expect(await reachedFromWeb()).toEqual(['db', 'api', 'dns', 'public']);

  await kubectl.create(egress('deny', []));
  await expect.poll(reachedFromWeb).toEqual([]);

  const [{ addresses, ports }] = (await tenant.in('default').get('endpoints', 'kubernetes')).subsets;
  await kubectl.create(
    egress('cluster', [
      { to: [{ ipBlock: { cidr: `${addresses[0].ip}/32` } }], ports: [{ port: ports[0].port }] },
      { to: [{ namespaceSelector: {} }], ports: [{ port: 53, protocol: 'UDP' }] },
    ]),
  );
  await expect.poll(reachedFromWeb).toEqual(['api', 'dns']);

  await kubectl.create(egress('everything', [{}]));
  await expect.poll(reachedFromWeb).toEqual(['db', 'api', 'dns', 'public']);
  await expect.poll(async () => eventsOf('networkpolicy/everything')).toContain('egress[0] asks for traffic');
  expect(runsOf([await copyOf('pods', 'web')])).toEqual(runs);

  // `expectInvisibleRestart` waits for an empty plan, so what is refused must go first.
  await kubectl.run('delete', 'pod/refused', `runtimeclass/${refused}`);
  await kubectl.run('patch', 'ingress/web', '--type=json', '-p', '[{"op":"remove","path":"/spec/rules/1"}]');
  await expectInvisibleRestart(tenant);
});
