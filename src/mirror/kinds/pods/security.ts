import type { IsolationConfig } from '../../../config/isolation-schema.js';
import { formatPath, parsePath, valuesAt } from '../../../json/path.js';
import { at, entries, listAt, own, textAt, type Json } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import { isListed, without } from '../editing.js';
import { annotation, Untranslatable, type SyncContext } from '../../kind.js';
import { OUTSIDE_VOLUMES, refuseUnknown } from './fields.js';

export const CONTAINER_LISTS = ['initContainers', 'containers', 'ephemeralContainers'] as const;

const CAPABILITIES =
  'AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT';
/** What a container runtime gives a container that asks for nothing. The standard forbids adding NET_RAW. */
export const DEFAULT_CAPABILITIES = [...CAPABILITIES.split(' '), 'NET_RAW'];
const SYSCTLS = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start
  net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes
  net.ipv4.tcp_keepalive_time net.ipv4.tcp_notsent_lowat net.ipv4.tcp_rmem net.ipv4.tcp_slow_start_after_idle
  net.ipv4.tcp_syncookies net.ipv4.tcp_wmem`;
const HANDLERS = ['livenessProbe', 'readinessProbe', 'startupProbe', 'lifecycle.postStart', 'lifecycle.preStop'];
export const APP_ARMOR = 'container.apparmor.security.beta.kubernetes.io/';

type Control = readonly [path: string, allowed: readonly Json[]];

const SECURITY_CONTEXT: readonly Control[] = [
  ['windowsOptions.hostProcess', [false]],
  ['appArmorProfile.type', ['RuntimeDefault', 'Localhost']],
  ['seccompProfile.type', ['RuntimeDefault', 'Localhost']],
  ['seLinuxOptions.type', ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t']],
  ['seLinuxOptions.user', ['']],
  ['seLinuxOptions.role', ['']],
];

const CONTAINER: readonly Control[] = [
  ...SECURITY_CONTEXT.map(([path, allowed]): Control => [`securityContext.${path}`, allowed]),
  ['securityContext.privileged', [false]],
  ['securityContext.capabilities.add[*]', CAPABILITIES.split(' ')],
  ['securityContext.procMount', ['Default']],
  ['ports[*].hostPort', [0]],
  ...HANDLERS.flatMap((handler) =>
    ['httpGet', 'tcpSocket'].map((action): Control => [`${handler}.${action}.host`, ['']]),
  ),
];

/** The baseline Pod Security Standard of Kubernetes 1.37: each field with the values that it may have. */
const BASELINE = [
  ...['hostNetwork', 'hostPID', 'hostIPC'].map((field): Control => [field, [false]]),
  ['volumes[*].hostPath', []] as Control,
  ['securityContext.sysctls[*].name', SYSCTLS.split(/\s+/)] as Control,
  ...SECURITY_CONTEXT.map(([path, allowed]): Control => [`securityContext.${path}`, allowed]),
  ...CONTAINER_LISTS.flatMap((list) => CONTAINER.map(([path, allowed]): Control => [`${list}[*].${path}`, allowed])),
].map(([path, allowed]) => ({ path: parsePath(`spec.${path}`), allowed }));

/** Annotations by which the host's plugins give a Pod other networks, an address of its choice, or a cloud role. */
const HOST_PLUGINS =
  /^(k8s\.v1\.cni\.cncf\.io|v1\.multus-cni\.io|cni\.projectcalico\.org|k8s\.ovn\.org|iam\.amazonaws\.com)\//;
const NOT_BASELINE =
  'the baseline Pod Security Standard forbids it; the operator can allow it with isolation.allow.privileged';
const FOR_THE_HOST = "the host's plugins would act on it; the operator can allow it with isolation.allow.privileged";

function isPrivilegedAnnotation([key, value]: readonly [string, Json]): boolean {
  const isConfined = typeof value === 'string' && /^($|runtime\/default$|localhost\/)/.test(value);
  return HOST_PLUGINS.test(key) || (key.startsWith(APP_ARMOR) && !isConfined);
}

export function refusePrivilegedAnnotations(object: KubeObject, ...keys: string[]): void {
  const [key] = entries(at(object, ...keys)).find(isPrivilegedAnnotation) ?? [];
  if (key) throw new Untranslatable(formatPath([...keys, key]), HOST_PLUGINS.test(key) ? FOR_THE_HOST : NOT_BASELINE);
}

function refusePrivileged(pod: KubeObject): void {
  // A Pod in its own user namespace may unmask /proc. A host that dropped hostUsers would reject that procMount.
  const hasUserNamespace = at(pod, 'spec', 'hostUsers') === false;
  const controls = BASELINE.filter(({ path }) => !(hasUserNamespace && path.at(-1) === 'procMount'));
  const broken = controls.find(({ path, allowed }) => valuesAt(pod, path).some((value) => !allowed.includes(value)));
  if (broken) throw new Untranslatable(formatPath(broken.path), NOT_BASELINE);
  refusePrivilegedAnnotations(pod, 'metadata', 'annotations');
}

/** Annotations can be added after a Pod was admitted, and before it starts. Those that the copy has already stay. */
export function withAdmittedAnnotations(pod: KubeObject, context: SyncContext): KubeObject {
  if (context.tenant.isolation.allow.privileged) return pod;
  const refused = Object.entries(pod.metadata.annotations ?? {})
    .filter(isPrivilegedAnnotation)
    .filter(([key, value]) => textAt(context.copy?.metadata.annotations, key) !== value)
    .map(([key]) => annotation(key));
  for (const path of refused) context.refusePart(formatPath(path), FOR_THE_HOST);
  return without(pod, refused);
}

/** Throws `Untranslatable` for a Pod that would reach outside its tenant. */
export function admit(pod: KubeObject, { allow }: IsolationConfig): void {
  if (!allow.privileged) refusePrivileged(pod);
  refuseUnknown(pod.spec);
  const type = OUTSIDE_VOLUMES.find(
    (one) => !isListed(allow.volumeTypes, one) && listAt(pod, 'spec', 'volumes').some((volume) => own(volume, one)),
  );
  if (type)
    throw new Untranslatable(
      `spec.volumes[*].${type}`,
      'it reaches storage outside the cluster; the operator can allow it with isolation.allow.volumeTypes',
    );
  if (textAt(pod, 'spec', 'nodeName') && !allow.nodeName) {
    throw new Untranslatable(
      'spec.nodeName',
      "the host's scheduler chooses the node; the operator can allow a choice with isolation.allow.nodeName",
    );
  }
}
