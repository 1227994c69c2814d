// The kubelet writes `HOSTNAME.SUBDOMAIN.HOST_NAMESPACE.svc…` into /etc/hosts, where `hostname -f` reads it. No field of a
// Pod changes that line, and the Pod's IP address is unknown until it starts. So an init container writes a corrected
// file to an emptyDir, and every container mounts that file.
import { nameHash } from '../../../converge/names.js';
import { at, listAt, objectAt, textAt, type Json, type JsonObject } from '../../../json/value.js';
import type { KubeObject } from '../../../kube/object.js';
import type { SyncContext } from '../../sync-context.js';

const HOSTS_FILE = '/etc/hosts';

/** It uses only built-in commands. The arguments are the start of the host's name, the tenant's name, and the hostname. */
const SCRIPT = `while IFS= read -r line; do case $line in
*"\t$1"*) printf '%s\\t%s\\t%s\\n' "\${line%%\t*}" "$2" "$3";;
*) printf '%s\\n' "$line";;
esac; done <${HOSTS_FILE} >/vcsync/hosts`;

/** The name of the init container and of its volume. The hash keeps it apart from the names that the tenant chose. */
export const hostsContainerName = (source: KubeObject): string =>
  `vcsync-hosts-${nameHash(source.metadata.uid ?? '').slice(0, 6)}`;

/**
 * The init container has the user, CPU and memory of the Pod's first container. It then meets the same policies and
 * LimitRanges, and changes neither the Pod's requests nor its QoS class.
 */
function resourcesAndSecurityContextFrom(container: Json | undefined): JsonObject {
  const { runAsUser, runAsGroup, runAsNonRoot, seccompProfile } = objectAt(container, 'securityContext');
  const cpuAndMemory = (key: string): JsonObject => {
    const { cpu, memory, 'ephemeral-storage': storage } = objectAt(container, 'resources', key);
    return { cpu, memory, 'ephemeral-storage': storage };
  };
  return {
    resources: { requests: cpuAndMemory('requests'), limits: cpuAndMemory('limits') },
    securityContext: {
      runAsUser,
      runAsGroup,
      runAsNonRoot,
      seccompProfile,
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
  };
}

/** Gives a translated spec that has a `subdomain` an /etc/hosts with the tenant's namespace and cluster domain. */
export function withTenantHostsFile(spec: JsonObject, { source, tenant, mapper, problems }: SyncContext): JsonObject {
  const [hostname = '', subdomain] = [textAt(spec, 'hostname'), textAt(spec, 'subdomain')];
  // With `hostNetwork` or `hostnameOverride`, the kubelet writes no such line. Windows has no /etc/hosts.
  const systems = [
    at(spec, 'os', 'name'),
    ...[spec, source.spec].map((one) => at(one, 'nodeSelector', 'kubernetes.io/os')),
  ];
  const hasLine = subdomain && !spec.hostNetwork && !spec.hostnameOverride && !systems.includes('windows');
  if (!hasLine || !tenant.hostsFileImage) return spec;
  if (spec.setHostnameAsFQDN === true)
    problems.warn(
      'spec.setHostnameAsFQDN',
      "the kernel's hostname has the host's namespace, which vcsync cannot change; remove this field, and use hostname -f",
    );

  const name = hostsContainerName(source);
  const onHost = `${hostname}.${subdomain}.${mapper.copyOf(source.metadata).namespace ?? ''}.svc.`;
  const inTenant = `${hostname}.${subdomain}.${source.metadata.namespace ?? ''}.svc.${tenant.clusterDomain}`;
  const writer = {
    name,
    image: tenant.hostsFileImage,
    imagePullPolicy: 'IfNotPresent',
    command: ['sh', '-c', SCRIPT, 'sh', onHost, inTenant, hostname],
    volumeMounts: [{ name, mountPath: '/vcsync' }],
    ...resourcesAndSecurityContextFrom(listAt(spec, 'containers')[0]),
  };
  const withMount = (container: Json): Json => {
    const mounts = listAt(container, 'volumeMounts');
    return mounts.some((mount) => at(mount, 'mountPath') === HOSTS_FILE)
      ? container
      : { ...objectAt(container), volumeMounts: [...mounts, { name, mountPath: HOSTS_FILE, subPath: 'hosts' }] };
  };
  return {
    ...spec,
    initContainers: [writer, ...listAt(spec, 'initContainers').map(withMount)],
    containers: listAt(spec, 'containers').map(withMount),
    volumes: [...listAt(spec, 'volumes'), { name, emptyDir: { medium: 'Memory', sizeLimit: '1Mi' } }],
  };
}
