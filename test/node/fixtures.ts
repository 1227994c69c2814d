import { beforeAll, inject, onTestFinished } from 'vitest';
import type { Kubectl } from './programs.js';
import { BUSYBOX, IMAGE, tenantNamed, uniqueName, type Tenant } from './tenant.js';

export const sharedTenant = (): Tenant => tenantNamed(inject('shared').name, inject('shared').folder);

/** A tenant with these values, for the tests of one file. With VCSYNC_TEST_KEEP, it is kept from one run to the next. */
export function useOwnTenant(stem: string, values: object): Tenant {
  const kept = process.env.VCSYNC_TEST_KEEP;
  const tenant = tenantNamed(kept ? `${kept}-${stem}` : uniqueName(stem), inject('shared').folder);
  beforeAll(async () => {
    await tenant.installAudited(values).catch(async (error: unknown) => {
      console.error(await tenant.diagnosis());
      throw error;
    });
    const forwarding = await tenant.connect();
    await tenant.dnsIsUp();
    return async () => {
      await forwarding.stop();
      if (!kept) await tenant.remove();
    };
  });
  return tenant;
}

/** A namespace of the tenant's cluster for one test. */
export async function newNamespace(tenant: Tenant, name = uniqueName('test')): Promise<Kubectl> {
  const kubectl = tenant.in(name);
  await kubectl.run('create', 'namespace', name);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') {
      const seen = await Promise.all([kubectl.attempt('get', 'pods,pvc,services'), kubectl.attempt('events')]);
      console.log(...seen.map(({ stdout }) => stdout), await tenant.diagnosis());
    }
    await kubectl.attempt('delete', 'namespace', name, '--wait=false');
  });
  await kubectl.run('wait', '--for=create', '--timeout=120s', 'serviceaccount/default');
  return kubectl;
}

/** A restricted Pod's spec with one container, which stops at once. */
export function podSpec(container: object, rest: object = {}) {
  return {
    terminationGracePeriodSeconds: 1,
    securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        ...{ name: 'main', image: BUSYBOX, imagePullPolicy: 'IfNotPresent' },
        securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
        ...container,
      },
    ],
    ...rest,
  };
}

export const shell = (script: string) => ({ command: ['sh', '-c', script] });
export const IDLE = shell('exec sleep 3600');
/** For what busybox cannot do, such as checking a certificate. */
export const WITH_NODE = { ...IDLE, image: IMAGE };

/** Serves a folder on port 8080. `script` runs first. */
export const server = (script: string, folder = '/tmp') => ({
  ...shell(`${script}; exec httpd -f -p 8080 -h ${folder}`),
  readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 30 },
});

export const pod = (name: string, spec: object) => ({
  ...{ apiVersion: 'v1', kind: 'Pod', spec },
  metadata: { name, labels: { app: name } },
});

export const service = (name: string, spec: object = {}) => ({
  ...{ apiVersion: 'v1', kind: 'Service', metadata: { name } },
  spec: { selector: { app: name }, ports: [{ port: 80, targetPort: 8080 }], ...spec },
});

export const workload = (kind: string, name: string, spec: object, rest: object = {}) => ({
  ...{ apiVersion: 'apps/v1', kind, metadata: { name } },
  spec: {
    ...{ replicas: 2, selector: { matchLabels: { app: name } }, ...rest },
    template: { metadata: { labels: { app: name } }, spec },
  },
});

/** Two servers, each with a claim, that serve their own name from it. */
export const statefulSet = (name: string, size = '1Gi') =>
  workload(
    'StatefulSet',
    name,
    podSpec({ ...server('hostname >/data/index.html', '/data'), volumeMounts: [{ name: 'data', mountPath: '/data' }] }),
    {
      ...{ serviceName: name, podManagementPolicy: 'Parallel' },
      volumeClaimTemplates: [
        {
          metadata: { name: 'data' },
          spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: size } } },
        },
      ],
    },
  );

export const fetchIn = async (kubectl: Kubectl, from: string, url: string) =>
  kubectl.exec(from, 'timeout', '10', 'wget', '-qO-', url);

/** The status with which an API server answers a Pod's own token. The Pod must have Node. */
export async function statusWithToken(kubectl: Kubectl, from: string, url: string, ca?: string): Promise<number> {
  const script = `
    const read = (file) => fs.readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/' + file, 'utf8');
    const { url, ca = read('ca.crt') } = JSON.parse(process.argv[1]);
    const options = { ca, agent: false, headers: { authorization: 'Bearer ' + read('token') } };
    https.get(url.replace(/[A-Z_]{10,}/g, (name) => process.env[name]), options, (answer) => console.log(answer.resume().statusCode));`;
  return Number(await kubectl.exec(from, 'node', '-e', script, JSON.stringify({ url, ca })));
}

/** What changes when a container is restarted or a Pod is made again. */
export const runsOf = (pods: any[]) =>
  pods.map(({ metadata, status }) => ({
    uid: metadata.uid,
    containers: [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].map(
      ({ containerID, restartCount }: any) => ({ containerID, restartCount }),
    ),
  }));
