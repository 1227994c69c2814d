/** The files that a control plane's programs read and write. */
export interface ClusterFiles {
  readonly directory: string;
  readonly ca: string;
  readonly servingCert: string;
  readonly servingKey: string;
  readonly signingKey: string;
  readonly auditPolicy: string;
  readonly auditLog: string;
}

export function apiServerFlags(
  files: ClusterFiles,
  { port, etcdPrefix, serviceCidr }: { port: number; etcdPrefix: string; serviceCidr: string },
): string[] {
  return [
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    // A loopback address is not a valid endpoint of the `kubernetes` Service.
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--tls-cert-file=${files.servingCert}`,
    `--tls-private-key-file=${files.servingKey}`,
    `--client-ca-file=${files.ca}`,
    '--authorization-mode=RBAC',
    '--allow-privileged=true',
    `--service-cluster-ip-range=${serviceCidr}`,
    '--service-account-issuer=https://kubernetes.default.svc.cluster.local',
    `--service-account-key-file=${files.signingKey}`,
    `--service-account-signing-key-file=${files.signingKey}`,
    `--etcd-prefix=${etcdPrefix}`,
    `--audit-policy-file=${files.auditPolicy}`,
    `--audit-log-path=${files.auditLog}`,
    // Write each audit entry before its response ends.
    '--audit-log-mode=blocking',
    // This size, in megabytes, is large enough that the log is never rotated while we read it.
    '--audit-log-maxsize=1000000',
    // Otherwise one open watch holds up a SIGTERM for a minute.
    '--shutdown-watch-termination-grace-period=1s',
  ];
}

export function controllerManagerFlags(
  files: ClusterFiles,
  { kubeconfig, controllers }: { kubeconfig: string; controllers: readonly string[] },
): string[] {
  return [
    `--kubeconfig=${kubeconfig}`,
    `--controllers=${controllers.join(',')}`,
    `--root-ca-file=${files.ca}`,
    `--service-account-private-key-file=${files.signingKey}`,
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=1000',
    '--kube-api-burst=2000',
    // The controller manager creates this directory, and the default is under /usr.
    `--flex-volume-plugin-dir=${files.directory}/volume-plugins`,
  ];
}
