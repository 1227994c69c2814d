import { X509Certificate } from 'node:crypto';
import { clientPin, clientPinIn, gatewayOrganization, gatewayOrganizationIn } from '../gateway/release-binding.js';
import { METRICS_SERVER_NAME } from '../kinds/metrics-api.js';
import { formatKubeconfig } from '../kube/auth/format-kubeconfig.js';
import { etcdCertificates, layoutFiles, storedLayout, storedLayoutFiles, type EtcdLayout } from './etcd/layout.js';
import type { SecretFiles, SecretPart } from './release.js';
import {
  ensureAuthority,
  isStillValid,
  issueCertificate,
  type CertificateSubject,
  type KeyPair,
  type Validity,
} from '../pki/issuer.js';
import { newRsaKey } from '../pki/keys.js';

/** The names and addresses from which one control plane's certificates are generated. */
export interface ControlPlaneIdentity {
  readonly name: string;
  /** The DNS names and IP addresses of its API server. */
  readonly apiHosts: readonly string[];
  /** The URL at which users reach the API server. */
  readonly url: string;
  readonly gatewayHost: string;
  readonly serviceCidr: string;
  readonly namespace: string;
  /** The layout for a new `authority` Secret. One that exists keeps its own. */
  readonly etcdLayout: EtcdLayout;
  /** Set to record that the three members have formed their cluster. */
  readonly hasEtcdStarted?: boolean | undefined;
  /** Set if the gateway must also accept one client certificate that does not name the gateway. See `oldClientPin`. */
  readonly oldClientPin?: string | undefined;
}

/** Each purpose has its own CA, so that a certificate which the tenant gets signed is not valid for another purpose. */
export const AUTHORITIES = ['ca', 'etcd-ca', 'front-proxy-ca', 'gateway-ca'] as const;
type AuthorityName = (typeof AUTHORITIES)[number];

export const DAY_MS = 24 * 3_600_000;
const AUTHORITY_LIFETIME_MS = 3650 * DAY_MS;
export const SIGNING_KEY = 'service-accounts.key';
export const SERVICE_CIDR = 'service-cidr';
const MASTERS = 'system:masters';
const KUBELET_CLIENT = 'kubelet-client';

function keyPairIn(files: SecretFiles, baseName: string): KeyPair | undefined {
  const [certPem, keyPem] = [files[`${baseName}.crt`], files[`${baseName}.key`]];
  return certPem === undefined || keyPem === undefined ? undefined : { certPem, keyPem };
}

const filesFor = (baseName: string, { certPem, keyPem }: KeyPair): SecretFiles => ({
  [`${baseName}.crt`]: certPem,
  [`${baseName}.key`]: keyPem,
});

/** Returns the data of the `authority` Secret: the CAs and the ServiceAccount signing key. No key is ever replaced. */
export async function authorityFiles(
  identity: ControlPlaneIdentity,
  existing: SecretFiles,
  nowMs: number,
): Promise<SecretFiles> {
  const layout = SIGNING_KEY in existing ? storedLayout(existing) : identity.etcdLayout;
  const files = {
    [SIGNING_KEY]: existing[SIGNING_KEY] ?? newRsaKey(),
    [SERVICE_CIDR]: identity.serviceCidr,
    ...storedLayoutFiles(layout, existing, identity.hasEtcdStarted),
  };
  for (const baseName of AUTHORITIES) {
    const validity = { nowMs, lifetimeMs: AUTHORITY_LIFETIME_MS };
    const pair = await ensureAuthority(`${identity.name} ${baseName}`, keyPairIn(existing, baseName), validity).catch(
      (cause: unknown) => {
        throw new Error(
          `${baseName}.crt or ${baseName}.key in the Secret ${identity.name}-authority is damaged; restore it from a backup`,
          {
            cause,
          },
        );
      },
    );
    Object.assign(files, filesFor(baseName, pair));
  }
  return files;
}

interface SecretLayout {
  /** The files that this Secret copies from the `authority` Secret. */
  readonly shared: readonly string[];
  readonly certificates: Readonly<Record<string, readonly [AuthorityName, CertificateSubject]>>;
}

function certificateIn(files: SecretFiles, baseName: string): X509Certificate | undefined {
  try {
    return new X509Certificate(files[`${baseName}.crt`] ?? '');
  } catch {
    return undefined;
  }
}

/**
 * Returns the fingerprint of a kubelet client certificate that the gateway must keep accepting.
 *
 * The first version of vcsync issued client certificates that do not name a gateway. An API server drops its
 * connections when it loads a new client certificate, so an upgrade keeps the old one, and the gateway's certificate
 * pins it. The pin stays after the client certificate is renewed, because the API server takes a few minutes to load
 * the new one.
 */
export function oldClientPin(
  hosts: { api: string; gateway: string },
  existing: { controlPlane: SecretFiles; syncer: SecretFiles },
): string | undefined {
  const client = certificateIn(existing.controlPlane, KUBELET_CLIENT);
  // If the Secrets were copied from another release, the serving certificates have that release's host names.
  const isOurs = certificateIn(existing.controlPlane, 'apiserver')?.checkHost(hosts.api, { wildcards: false });
  if (client && isOurs && gatewayOrganizationIn(client) === undefined) return clientPin(client);
  const gateway = certificateIn(existing.syncer, 'gateway');
  return gateway?.checkHost(hosts.gateway) ? clientPinIn(gateway) : undefined;
}

function secretLayouts(
  identity: ControlPlaneIdentity,
  etcdLayout: EtcdLayout,
): Record<Exclude<SecretPart, 'authority'>, SecretLayout> {
  const { apiHosts, gatewayHost } = identity;
  const organizations = [gatewayOrganization(gatewayHost)];
  return {
    'control-plane': {
      // The controller manager needs ca.key to sign the tenant's CertificateSigningRequests.
      shared: [...AUTHORITIES.map((baseName) => `${baseName}.crt`), 'ca.key', SIGNING_KEY, SERVICE_CIDR],
      certificates: {
        apiserver: ['ca', { commonName: 'kube-apiserver', hosts: apiHosts }],
        'controller-manager': ['ca', { commonName: 'system:kube-controller-manager' }],
        scheduler: ['ca', { commonName: 'system:kube-scheduler' }],
        ...etcdCertificates(identity, etcdLayout),
        'front-proxy-client': ['front-proxy-ca', { commonName: 'front-proxy-client', organizations }],
        [KUBELET_CLIENT]: ['gateway-ca', { commonName: 'kube-apiserver-kubelet-client', organizations }],
      },
    },
    syncer: {
      shared: ['ca.crt', 'gateway-ca.crt'],
      certificates: {
        client: ['ca', { commonName: 'vcsync', organizations: [MASTERS] }],
        gateway: [
          'gateway-ca',
          {
            commonName: 'vcsync-gateway',
            hosts: [gatewayHost, METRICS_SERVER_NAME],
            organizations,
            organizationalUnit: identity.oldClientPin,
          },
        ],
      },
    },
    kubeconfig: {
      shared: ['ca.crt'],
      certificates: { admin: ['ca', { commonName: 'admin', organizations: [MASTERS] }] },
    },
  };
}

/** Builds the kubeconfig of the tenant's administrator from the data of the `kubeconfig` Secret. */
export function adminKubeconfig(name: string, files: SecretFiles, url: string, serverName?: string): string {
  const [caPem = '', certPem = '', keyPem = ''] = [files['ca.crt'], files['admin.crt'], files['admin.key']];
  return formatKubeconfig(name, 'admin', { url, caPem, certPem, keyPem }, serverName);
}

/**
 * Returns the data that one Secret should have. Valid certificates are kept, so the result equals `existing` if no
 * renewal is due.
 */
export async function derivedFiles(
  part: Exclude<SecretPart, 'authority'>,
  {
    identity,
    authorityData,
    existing,
  }: { identity: ControlPlaneIdentity; authorityData: SecretFiles; existing: SecretFiles },
  validity: Validity,
): Promise<SecretFiles> {
  const { shared, certificates } = secretLayouts(identity, storedLayout(authorityData))[part];
  const files = Object.fromEntries(shared.map((file) => [file, authorityData[file] ?? '']));
  for (const [baseName, [authorityName, subject]] of Object.entries(certificates)) {
    const issuer = keyPairIn(authorityData, authorityName);
    if (!issuer)
      throw new Error(`the Secret ${identity.name}-authority lacks ${authorityName}; restore it from a backup`);
    const pair = keyPairIn(existing, baseName);
    const certificate = certificateIn(existing, baseName);
    const isPinned = certificate !== undefined && clientPin(certificate) === identity.oldClientPin;
    const required = isPinned ? { ...subject, organizations: [] } : subject;
    const isKept = pair && isStillValid(pair, required, issuer, validity);
    Object.assign(files, filesFor(baseName, isKept ? pair : await issueCertificate(subject, issuer, validity)));
  }
  if (part === 'control-plane') return { ...files, ...layoutFiles(authorityData) };
  if (part !== 'kubeconfig') return files;
  return { ...files, url: identity.url, kubeconfig: adminKubeconfig(identity.name, files, identity.url) };
}
