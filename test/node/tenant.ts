import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { kubectlFor, run, start, VCSYNC } from './programs.js';

const CHART = fileURLToPath(new URL('../../config/chart', import.meta.url));
export const IMAGE = process.env.VCSYNC_TEST_IMAGE!;
export const BUSYBOX = process.env.VCSYNC_TEST_BUSYBOX ?? 'busybox:1.37';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata', users: ['vcsync'], verbs: ['create', 'update', 'patch', 'delete', 'deletecollection'] }],
};

const AUDITED_CONTROL_PLANE = {
  extraVolumes: [{ name: 'audit', configMap: { name: 'audit' } }],
  apiServer: {
    extraArgs: ['--audit-policy-file=/audit/policy.json', '--audit-log-path=-'],
    extraVolumeMounts: [{ name: 'audit', mountPath: '/audit' }],
  },
};

export const uniqueName = (stem: string): string => `${stem}-${randomBytes(3).toString('hex')}`;

export type Tenant = ReturnType<typeof tenantNamed>;

/** One release of the chart, in a host namespace of the same name. Its kubeconfig goes into `folder`. */
export function tenantNamed(name: string, folder: string) {
  const host = kubectlFor(name);
  const kubeconfig = join(folder, `${name}.kubeconfig`);
  const helm = async (args: string[], input?: string) => run(['helm', ...args, '-n', name, '--timeout=6m'], input);
  const [, repository, tag] = /^(.*):([^:/]+)$/.exec(IMAGE) ?? [];
  const tenant = {
    ...{ name, host, kubeconfig },
    in: (namespace: string) => kubectlFor(namespace, kubeconfig),

    /** The host refuses any Pod there that does not meet the restricted standard. */
    async createNamespace() {
      const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
      await host.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    },
    /** Installs or upgrades. */
    async install(values: object) {
      const extra = process.env.VCSYNC_TEST_VALUES ? ['-f', process.env.VCSYNC_TEST_VALUES] : [];
      const input = JSON.stringify({ image: { repository, tag }, ...values });
      await helm(['upgrade', '--install', name, CHART, '--wait', ...extra, '-f', '-'], input);
    },
    /** Creates the namespace if it is missing, and installs with an API server that logs the syncer's writes. */
    async installAudited(values: object) {
      if ((await host.attempt('get', 'namespace', name)).status !== 0) {
        await tenant.createNamespace();
        await host.run('create', 'configmap', 'audit', `--from-literal=policy.json=${JSON.stringify(AUDIT_POLICY)}`);
      }
      await tenant.install({ ...values, controlPlane: AUDITED_CONTROL_PLANE });
    },
    uninstall: async () => helm(['uninstall', name, '--ignore-not-found']),
    /** Forwards a port and writes the kubeconfig. The caller stops it. */
    async connect() {
      const forwarding = start([...VCSYNC, 'connect', name, '-n', name, '--write', kubeconfig]);
      await forwarding.printed(/^Forwarding /m);
      return forwarding;
    },
    dnsIsUp: async () => {
      await tenant.in('kube-system').run('wait', '--for=create', '--timeout=240s', 'deployment/coredns');
      await tenant.in('kube-system').rolledOut('deployment/coredns');
    },
    async remove() {
      await tenant.uninstall().finally(async () => {
        // A release that has no cleanup Job leaves the owner of its Pods behind, with its finalizer.
        const owners = await host.list('secrets', '--field-selector=type=vcsync.io/pod-owner.v1');
        for (const { metadata } of owners)
          await host.run('patch', 'secret', metadata.name, '--type=merge', '-p', '{"metadata":{"finalizers":null}}');
        await host.run('delete', 'namespace', name, '--ignore-not-found');
      });
    },

    /** The chart's own Pods of one component. */
    podsOf: async (component: string) => host.list('pods', '-l', `vcsync.io/component=${component}`),
    copies: async (resources: string) => host.list(resources, '-A', '-l', `vcsync.io/tenant=${name}`),
    async copyOf(resource: string, namespace: string, source: string) {
      const copies = await host.list(resource, '-l', `vcsync.io/namespace=${namespace},!vcsync.io/purpose`);
      return copies.find(({ metadata }) => metadata.annotations['vcsync.io/name'] === source);
    },
    /** The files of one of the release's Secrets. */
    async files(part: string): Promise<Record<string, string>> {
      const { data } = await host.get('secret', `${name}-${part}`);
      return Object.fromEntries(Object.entries<string>(data).map(([key, value]) => [key, atob(value)]));
    },
    /** What to read when a test has failed. */
    async diagnosis() {
      const logs = (component: string) => [
        'logs',
        '--all-containers',
        '--tail=40',
        '-l',
        `vcsync.io/component=${component}`,
      ];
      const questions = [
        ['get', 'pods,pvc', '-o', 'wide'],
        ['events', '--types=Warning'],
        ...['certificates', 'syncer', 'cleanup'].map(logs),
        ['logs', '--tail=20', `${name}-control-plane-0`],
      ];
      const answers = await Promise.all(questions.map(async (args) => host.attempt(...args)));
      return answers.map(({ stdout, stderr }) => (stdout + stderr).slice(-6000)).join('\n');
    },
  };
  return tenant;
}
