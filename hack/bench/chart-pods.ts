// Pods as varied as charts make them: web servers, databases, workers and Jobs, of 40 releases. The same index always
// gives the same Pod.
import { hash } from 'node:crypto';

export const RELEASES = 40;

const digest = (text: string): string => hash('sha256', text);
const times = <T>(count: number, make: (index: number) => T): T[] => Array.from({ length: count }, (_, at) => make(at));

/** The name of the ConfigMap, and of the Secret, that the Pods of a release refer to. */
export const settingsName = (release: number): string => `release-${release}-settings`;

function variables(release: number): object[] {
  return [
    { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
    { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
    { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: settingsName(release), key: 'text' } } },
    ...times(release % 17, (at) => ({ name: `SETTING_${at}`, value: digest(`${release} ${at}`).slice(0, 8 + at) })),
  ];
}

function container(release: number, name: string, port: number, rest: object = {}): object {
  return {
    name,
    image: `registry.example.test/release-${release}/${name}:1.${release}.0`,
    ports: [{ name, containerPort: port }],
    resources: { requests: { cpu: `${10 * (1 + (release % 9))}m`, memory: '64Mi' }, limits: { memory: '1Gi' } },
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ['ALL'] } },
    volumeMounts: [
      { name: 'settings', mountPath: '/etc/settings', readOnly: true },
      { name: 'tmp', mountPath: '/tmp' },
    ],
    ...rest,
  };
}

function web(release: number, labels: object): object {
  const probe = { httpGet: { path: '/healthz', port: 'web' }, periodSeconds: 5 };
  const spread = { maxSkew: 1, topologyKey: 'topology.kubernetes.io/zone', whenUnsatisfiable: 'ScheduleAnyway' };
  return {
    containers: [
      container(release, 'web', 8080, { env: variables(release), readinessProbe: probe, livenessProbe: probe }),
    ],
    topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: labels } }],
  };
}

function database(release: number, labels: object): object {
  const probe = { exec: { command: ['sh', '-c', 'exec /scripts/ready.sh --timeout 5'] }, initialDelaySeconds: 10 };
  const podAffinityTerm = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: labels } };
  return {
    initContainers: [container(release, 'prepare', 5000, { command: ['sh', '-ec', 'cp -r /etc/settings /tmp'] })],
    containers: [
      container(release, 'database', 5432, { env: variables(release), startupProbe: probe, readinessProbe: probe }),
      container(release, 'metrics', 9187, { env: variables(0) }),
    ],
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm }] },
    },
  };
}

function worker(release: number): object {
  const args = times(3 + (release % 8), (at) => `--queue-${at}=${digest(`${release} ${at}`).slice(0, 12)}`);
  const envFrom = [{ configMapRef: { name: settingsName(release) } }];
  return {
    containers: [container(release, 'worker', 9000, { args, envFrom }), container(release, 'proxy', 15_001)],
    terminationGracePeriodSeconds: 120,
  };
}

function job(release: number): object {
  return { restartPolicy: 'Never', containers: [container(release, 'job', 9000, { env: variables(release) })] };
}

const WORKLOADS = [web, web, database, worker, job];

export function chartPod(of: string, name: string, index: number): object {
  const release = index % RELEASES;
  const workload = WORKLOADS[release % WORKLOADS.length] ?? web;
  const labels = { 'app.kubernetes.io/name': workload.name, 'app.kubernetes.io/instance': `release-${release}` };
  const owner = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `release-${release}`, controller: true };
  return {
    metadata: {
      name,
      labels: {
        of,
        ...labels,
        'app.kubernetes.io/managed-by': 'Helm',
        'helm.sh/chart': `${workload.name}-1.${release}.0`,
        'pod-template-hash': digest(String(release)).slice(0, 10),
      },
      annotations: { 'checksum/settings': digest(settingsName(release)), 'prometheus.io/scrape': 'true' },
      ownerReferences: [{ ...owner, uid: digest(owner.name).slice(0, 32) }],
    },
    spec: {
      securityContext: { runAsNonRoot: true, fsGroup: 1001, seccompProfile: { type: 'RuntimeDefault' } },
      volumes: [
        { name: 'settings', configMap: { name: settingsName(release) } },
        { name: 'tmp', emptyDir: {} },
      ],
      ...workload(release, labels),
    },
  };
}
