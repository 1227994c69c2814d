import { afterAll, beforeAll, expect, it } from 'vitest';
import { fetchIn, IDLE, newNamespace, pod, podSpec, server, service, useOwnTenant } from './fixtures.js';
import { kubectlFor } from './programs.js';
import { expectInvisibleRestart } from './restart.js';
import { uniqueName } from './tenant.js';

const shared = kubectlFor(uniqueName('shared'));
const PORTS = [{ name: 'http', port: 80, targetPort: 8080 }];

/** A Pod of the host that serves its own name. */
const hostPod = (name: string, app: string) => ({
  ...pod(name, podSpec(server('hostname >/tmp/index.html'), { hostname: name, subdomain: 'members' })),
  metadata: { name, labels: { app } },
});

// The chart reads the Services for its NetworkPolicy, so they come before the tenant.
beforeAll(async () => {
  await shared.run('create', 'namespace', shared.namespace);
  await shared.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  await shared.create(
    service('db', { ports: PORTS }),
    service('members', { clusterIP: 'None', selector: { app: 'db' }, ports: PORTS }),
    hostPod('db-0', 'db'),
    hostPod('db-1', 'standby'),
  );
});
afterAll(async () => {
  await shared.attempt('delete', 'namespace', shared.namespace, '--wait=false');
});

const mappings = { [`${shared.namespace}/db`]: 'default/postgres', [`${shared.namespace}/members`]: 'default/peers' };
const tenant = useOwnTenant('imports', {
  tenant: { fromHost: { services: { mappings } } },
  networkPolicy: { enabled: true },
  dns: { extraConfig: 'rewrite name database.example postgres.default.svc.cluster.local' },
});

it("lets a Pod reach the host's Services by the tenant's names, also after their endpoints change", async () => {
  const kubectl = await newNamespace(tenant);
  await kubectl.create(pod('client', podSpec(IDLE)));
  await Promise.all([kubectl.ready('client'), shared.ready('db-0', 'db-1')]);
  const expectAnswer = async (host: string, answer: string) =>
    expect.poll(async () => fetchIn(kubectl, 'client', `http://${host}`)).toBe(answer);
  await expectAnswer('postgres.default.svc.cluster.local', 'db-0');
  await expectAnswer('database.example', 'db-0');
  await expectAnswer('db-0.peers.default.svc.cluster.local:8080', 'db-0');
  expect(await kubectl.exec('client', 'nslookup', '-type=srv', '_http._tcp.peers.default.svc.cluster.local')).toContain(
    '8080 db-0.peers.default.svc.cluster.local',
  );
  const { spec } = await tenant.host.get('networkpolicy', `${tenant.name}-tenant`);
  expect(spec.egress).toContainEqual({
    to: [
      {
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': shared.namespace } },
        podSelector: { matchLabels: { app: 'db' } },
      },
    ],
    ports: [{ port: 8080, protocol: 'TCP' }],
  });

  await shared.run('label', 'pod', 'db-1', 'app=db', '--overwrite');
  await shared.run('delete', 'pod', 'db-0');
  await expectAnswer('postgres.default.svc.cluster.local', 'db-1');
  await expectAnswer('peers.default.svc.cluster.local:8080', 'db-1');
  expect(await tenant.copyOf('services', 'default', 'postgres')).toBeUndefined();
  await expectInvisibleRestart(tenant);
});
