import type { TenantConfig } from '../../../config/schema.js';
import { formatPath, parsePath, valuesAt } from '../../../json/path.js';
import { at, entries, listAt, own, textAt, withValueAt, type Json } from '../../../json/value.js';
import { CONTAINER_LISTS } from '../../../kinds/pod-references.js';
import type { KubeObject } from '../../../kube/object.js';
import { without } from '../editing.js';
import { isListed } from '../allow-lists.js';
import { annotation } from '../../kind.js';
import { refuseAll, type FieldRefusal } from '../../untranslatable.js';
import type { SyncContext } from '../../sync-context.js';
import { EXTERNAL_VOLUME_TYPES, unknownOrRefusedFields } from './fields.js';

const CAPABILITIES =
  'AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT';
/** The capabilities that a container gets by default. NET_RAW is one, but the baseline standard forbids adding it. */
export const DEFAULT_CAPABILITIES = [...CAPABILITIES.split(' '), 'NET_RAW'];
const SYSCTLS = `kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_local_reserved_ports net.ipv4.ip_unprivileged_port_start
  net.ipv4.ping_group_range net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes
  net.ipv4.tcp_keepalive_time net.ipv4.tcp_notsent_lowat net.ipv4.tcp_rmem net.ipv4.tcp_slow_start_after_idle
  net.ipv4.tcp_syncookies net.ipv4.tcp_wmem`;
const HANDLERS = ['livenessProbe', 'readinessProbe', 'startupProbe', 'lifecycle.postStart', 'lifecycle.preStop'];
export const APP_ARMOR = 'container.apparmor.security.beta.kubernetes.io/';

type BaselineControl = readonly [path: string, allowed: readonly Json[]];

const SECURITY_CONTEXT: readonly BaselineControl[] = [
  ['windowsOptions.hostProcess', [false]],
  ['appArmorProfile.type', ['RuntimeDefault', 'Localhost']],
  ['seccompProfile.type', ['RuntimeDefault', 'Localhost']],
  ['seLinuxOptions.type', ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t']],
  ['seLinuxOptions.user', ['']],
  ['seLinuxOptions.role', ['']],
];

const CONTAINER: readonly BaselineControl[] = [
  ...SECURITY_CONTEXT.map(([path, allowed]): BaselineControl => [`securityContext.${path}`, allowed]),
  ['securityContext.privileged', [false]],
  ['securityContext.capabilities.add[*]', CAPABILITIES.split(' ')],
  ['securityContext.procMount', ['Default']],
  ['ports[*].hostPort', [0]],
  ...HANDLERS.flatMap((handler) =>
    ['httpGet', 'tcpSocket'].map((action): BaselineControl => [`${handler}.${action}.host`, ['']]),
  ),
];

/** The baseline Pod Security Standard of Kubernetes 1.37: each field with the values that it may have. */
const BASELINE = [
  ...['hostNetwork', 'hostPID', 'hostIPC'].map((field): BaselineControl => [field, [false]]),
  ['volumes[*].hostPath', []] as BaselineControl,
  ['securityContext.sysctls[*].name', SYSCTLS.split(/\s+/)] as BaselineControl,
  ...SECURITY_CONTEXT.map(([path, allowed]): BaselineControl => [`securityContext.${path}`, allowed]),
  ...CONTAINER_LISTS.flatMap((list) =>
    CONTAINER.map(([path, allowed]): BaselineControl => [`${list}[*].${path}`, allowed]),
  ),
].map(([path, allowed]) => ({ path: parsePath(`spec.${path}`), allowed }));

/** With these annotations, the host's plugins give a Pod other networks, a chosen IP address, or a cloud role. */
const HOST_PLUGINS =
  /^(k8s\.v1\.cni\.cncf\.io|v1\.multus-cni\.io|cni\.projectcalico\.org|k8s\.ovn\.org|iam\.amazonaws\.com)\//;
const BASELINE_REASON =
  'the baseline Pod Security Standard forbids it; the operator can allow it with isolation.allow.privileged';
const HOST_PLUGIN_REASON =
  "the host's plugins would act on it; the operator can allow it with isolation.allow.privileged";
const EXTERNAL_STORAGE_REASON =
  'it reaches storage outside the cluster; the operator can allow it with isolation.allow.volumeTypes';
const NODE_NAME_REASON =
  "the host's scheduler chooses the node; the operator can allow a choice with isolation.allow.nodeName";

function isPrivilegedAnnotation([key, value]: readonly [string, Json]): boolean {
  const isConfined = typeof value === 'string' && /^($|runtime\/default$|localhost\/)/.test(value);
  return HOST_PLUGINS.test(key) || (key.startsWith(APP_ARMOR) && !isConfined);
}

function privilegedAnnotations(object: KubeObject, ...keys: string[]): FieldRefusal[] {
  return entries(at(object, ...keys))
    .filter(isPrivilegedAnnotation)
    .map(([key]) => ({
      field: formatPath([...keys, key]),
      reason: HOST_PLUGINS.test(key) ? HOST_PLUGIN_REASON : BASELINE_REASON,
    }));
}

export function refusePrivilegedAnnotations(object: KubeObject, ...keys: string[]): void {
  refuseAll(privilegedAnnotations(object, ...keys));
}

function privilegedFields(pod: KubeObject): FieldRefusal[] {
  // A Pod in its own user namespace may unmask /proc. A host that dropped hostUsers would reject that procMount.
  const hasUserNamespace = at(pod, 'spec', 'hostUsers') === false;
  const broken = BASELINE.filter(({ path }) => !(hasUserNamespace && path.at(-1) === 'procMount'))
    .filter(({ path, allowed }) => valuesAt(pod, path).some((value) => !allowed.includes(value)))
    .map(({ path }) => ({ field: formatPath(path), reason: BASELINE_REASON }));
  return [...broken, ...privilegedAnnotations(pod, 'metadata', 'annotations')];
}

/** Removes privileged annotations that were added after the Pod was admitted. Those that the copy already has stay. */
export function withAdmittedAnnotations(pod: KubeObject, context: SyncContext): KubeObject {
  if (context.tenant.isolation.allow.privileged) return pod;
  const refused = Object.entries(pod.metadata.annotations ?? {})
    .filter(isPrivilegedAnnotation)
    .filter(([key, value]) => textAt(context.copy?.metadata.annotations, key) !== value)
    .map(([key]) => annotation(key));
  for (const path of refused) context.problems.refusePart(formatPath(path), HOST_PLUGIN_REASON);
  return without(pod, refused);
}

/** Returns a refusal for every field through which a Pod would reach outside its tenant. */
export function isolationRefusals(
  pod: KubeObject,
  { isolation: { allow }, scheduling }: Pick<TenantConfig, 'isolation' | 'scheduling'>,
): FieldRefusal[] {
  const externalVolumes = EXTERNAL_VOLUME_TYPES.filter(
    (type) => !isListed(allow.volumeTypes, type) && listAt(pod, 'spec', 'volumes').some((volume) => own(volume, type)),
  );
  const namesNode = textAt(pod, 'spec', 'nodeName') && !allow.nodeName && scheduling === 'host';
  return [
    ...(allow.privileged ? [] : privilegedFields(pod)),
    ...unknownOrRefusedFields(pod.spec),
    ...externalVolumes.map((type) => ({ field: `spec.volumes[*].${type}`, reason: EXTERNAL_STORAGE_REASON })),
    ...(namesNode ? [{ field: 'spec.nodeName', reason: NODE_NAME_REASON }] : []),
  ];
}

/** The refusals that keep a Pod from getting a copy. Ephemeral containers are added, or refused, one by one afterwards. */
export function refusalsAtCreation(
  pod: KubeObject,
  tenant: Pick<TenantConfig, 'isolation' | 'scheduling'>,
): FieldRefusal[] {
  const hasEphemeral = at(pod, 'spec', 'ephemeralContainers') !== undefined;
  return isolationRefusals(hasEphemeral ? withValueAt(pod, ['spec', 'ephemeralContainers'], undefined) : pod, tenant);
}
