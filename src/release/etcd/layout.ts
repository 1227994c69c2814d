// The layout says where a tenant's data is. The `authority` Secret records it, because that Secret is kept and deleted
// together with the data. config/chart/templates/_etcd.tpl has the same names.
import { createHash } from 'node:crypto';
import { textAt } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import type { CertificateSubject } from '../../pki/issuer.js';
import type { SecretFiles } from '../release.js';

/** An external layout ends with a digest of the tenant's key prefix. */
export type EtcdLayout = '1-member' | '3-members' | `external-${string}`;

export const CLIENT_PORT = 2379;
export const PEER_PORT = 2380;
export const CLUSTER_SIZE = 3;

const LAYOUT_KEY = 'etcd-layout';
const LAYOUT_LABEL = 'vcsync.io/etcd-layout';
/** The value of etcd's `--initial-cluster-state`: `new` until the three members have started once, then `existing`. */
export const CLUSTER_STATE_KEY = 'etcd-cluster-state';

export function isEtcdLayout(text: string): text is EtcdLayout {
  return /^(1-member|3-members|external-[0-9a-f]{10})$/.test(text);
}

function parseLayout(text = '1-member'): EtcdLayout {
  if (isEtcdLayout(text)) return text;
  throw new Error(`the etcd layout ${JSON.stringify(text)} is unknown; use the version of vcsync that installed it`);
}

/** Reads the layout from the data of the `authority` Secret. */
export const storedLayout = (authorityData: SecretFiles): EtcdLayout => parseLayout(authorityData[LAYOUT_KEY]);

/** Reads the layout from the control plane's StatefulSet, installed or rendered. Sleep does not change it. */
export const layoutOfStatefulSet = (statefulSet: KubeObject): EtcdLayout =>
  parseLayout(textAt(statefulSet, 'spec', 'selector', 'matchLabels', LAYOUT_LABEL));

/** Returns the name of the PVC that the StatefulSet gives a member's Pod. */
export const etcdClaimName = (pod: string): string => `data-${pod}`;

/** Returns the names of the Pods that run etcd. */
export function etcdPodNames(releaseName: string, layout: EtcdLayout): string[] {
  const length = layout === '3-members' ? CLUSTER_SIZE : Number(layout === '1-member');
  return Array.from({ length }, (_, ordinal) => `${releaseName}-control-plane-${ordinal}`);
}

/** Returns the keys that record a layout in the `authority` Secret. */
export function storedLayoutFiles(layout: EtcdLayout, existing: SecretFiles, hasStarted = false): SecretFiles {
  if (layout === '1-member') return {};
  if (layout !== '3-members') return { [LAYOUT_KEY]: layout };
  return {
    [LAYOUT_KEY]: layout,
    [CLUSTER_STATE_KEY]: hasStarted ? 'existing' : (existing[CLUSTER_STATE_KEY] ?? 'new'),
  };
}

/**
 * Returns the keys of the `control-plane` Secret that go with the layout. A Pod of any layout needs a key or a
 * certificate that the other layouts lack, so it cannot start with an empty etcd beside a tenant's data.
 */
export function layoutFiles(authorityData: SecretFiles): SecretFiles {
  const layout = storedLayout(authorityData);
  if (layout === '1-member') return {};
  if (layout === '3-members') return { [CLUSTER_STATE_KEY]: authorityData[CLUSTER_STATE_KEY] ?? '' };
  return { [`etcd-${layout}`]: layout };
}

/** Returns the certificates that etcd and its client need, by the base names of their files. */
export function etcdCertificates(
  { name, namespace }: { readonly name: string; readonly namespace: string },
  layout: EtcdLayout,
): Record<string, readonly ['etcd-ca', CertificateSubject]> {
  const client = { 'etcd-client': ['etcd-ca', { commonName: 'kube-apiserver-etcd-client' }] } as const;
  if (layout === '1-member')
    return { etcd: ['etcd-ca', { commonName: 'etcd', hosts: ['127.0.0.1'], isPeer: true }], ...client };
  if (layout !== '3-members') return {};
  const domain = `${name}-control-plane.${namespace}.svc`;
  // The members accept only peers with this name. It is a digest because a common name has at most 64 characters.
  const commonName = `etcd-${createHash('sha256').update(domain).digest('hex').slice(0, 32)}`;
  const hosts = ['127.0.0.1', ...etcdPodNames(name, layout).map((pod) => `${pod}.${domain}`)];
  return { 'etcd-member': ['etcd-ca', { commonName, hosts, isPeer: true }], ...client };
}
