import { expect, it } from 'vitest';
import { IDLE, newNamespace, pod, podSpec, service, sharedTenant, statefulSet, workload } from './fixtures.js';
import { expectInvisibleRestart } from './restart.js';
import { BUSYBOX } from './tenant.js';

const tenant = sharedTenant();

it("a Pod with a subdomain has the tenant's name in /etc/hosts, and a refused debug container ends", async () => {
  const kubectl = await newNamespace(tenant);
  // With /bin hidden, the container has no shell. Its program comes from the init container.
  const mounts = [{ name: 'bin', mountPath: '/bin' }];
  const noShell = podSpec({ command: ['/bin/cat', '/etc/hosts'], volumeMounts: mounts });
  const copyCat = { ...noShell.containers[0], name: 'copy', command: ['cp', '/bin/cat', '/out/cat'] };
  await kubectl.create(
    service('db', { clusterIP: 'None' }),
    statefulSet('db'),
    pod('no-shell', {
      ...noShell,
      ...{ subdomain: 'db', restartPolicy: 'Never', hostAliases: [{ ip: '192.0.2.1', hostnames: ['legacy'] }] },
      initContainers: [{ ...copyCat, volumeMounts: [{ name: 'bin', mountPath: '/out' }] }],
      volumes: [{ name: 'bin', emptyDir: {} }],
    }),
    workload('DaemonSet', 'agent', podSpec(IDLE), { replicas: undefined }),
  );
  await Promise.all([kubectl.rolledOut('statefulset/db'), kubectl.rolledOut('daemonset/agent')]);
  await kubectl.run('wait', '--for=jsonpath={.status.phase}=Succeeded', '--timeout=240s', 'pod/no-shell');

  const domain = `db.${kubectl.namespace}.svc.cluster.local`;
  expect(await kubectl.exec('db-0', 'hostname', '-f')).toBe(`db-0.${domain}`);
  const hosts = await kubectl.run('logs', 'no-shell', '-c', 'main');
  expect(hosts).toContain(`${(await kubectl.get('pod', 'no-shell')).status.podIP}\tno-shell.${domain}\tno-shell\n`);
  expect(hosts).toContain('192.0.2.1\tlegacy\n');
  expect(hosts).not.toContain(tenant.name);
  expect(await kubectl.run('events', '--types=Warning')).not.toContain('tolerations');

  // vcsync refuses the first profile, and the host's Pod Security admission refuses the second.
  for (const [profile, reason] of Object.entries({ sysadmin: 'privileged', baseline: 'violates PodSecurity' })) {
    const flags = [`--profile=${profile}`, `--container=${profile}`, `--image=${BUSYBOX}`, '--attach'];
    const { stdout, stderr } = await kubectl.attempt('debug', 'db-0', ...flags, '--', 'true');
    expect(stdout + stderr).toContain(reason);
  }
  const { status } = await kubectl.get('pod', 'db-0');
  expect(status.ephemeralContainerStatuses.map(({ state }: any) => state.terminated.reason)).toEqual([
    'Refused',
    'Refused',
  ]);
  await tenant.host.exec(`deployment/${tenant.name}-syncer`, 'vcsync', 'status', '-c', '/etc/vcsync/config.yaml');

  await expectInvisibleRestart(tenant);
});
