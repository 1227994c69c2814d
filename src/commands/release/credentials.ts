import { X509Certificate } from 'node:crypto';
import { clientPin, clientPinIn, gatewayOrganization, gatewayOrganizationIn } from '../../gateway/release-binding.js';
import { formatKubeconfig } from '../../kube/auth/format-kubeconfig.js';
import type { Files, SecretPart } from './release.js';
import {
  ensureAuthority,
  isStillValid,
  issueCertificate,
  type CertificateSubject,
  type KeyPair,
  type Validity,
} from '../../pki/issuer.js';
import { newRsaKey } from '../../pki/keys.js';

/** What the certificates of one control plane depend on. */
export interface Identity {
  readonly name: string;
  /** The DNS names and IP addresses of its API server. */
  readonly apiHosts: readonly string[];
  /** Where users reach it. */
  readonly url: string;
  readonly gatewayHost: string;
  readonly serviceCidr: string;
  /** Set where the gateway also accepts one client certificate that names no gateway. See `oldClientPin`. */
  readonly oldClientPin?: string | undefined;
}

/** Each purpose has its own, so that a certificate which the tenant can get signed opens nothing else. */
const AUTHORITIES = ['ca', 'etcd-ca', 'front-proxy-ca', 'gateway-ca'] as const;
type AuthorityName = (typeof AUTHORITIES)[number];

export const AUTHORITY_LIFETIME_MS = 3650 * 24 * 3_600_000;
const SIGNING_KEY = 'service-accounts.key';
export const SERVICE_CIDR = 'service-cidr';
const MASTERS = 'system:masters';
const KUBELET_CLIENT = 'kubelet-client';

function pairIn(files: Files, stem: string): KeyPair | undefined {
  const [certPem, keyPem] = [files[`${stem}.crt`], files[`${stem}.key`]];
  return certPem === undefined || keyPem === undefined ? undefined : { certPem, keyPem };
}

const filesFor = (stem: string, { certPem, keyPem }: KeyPair): Files => ({
  [`${stem}.crt`]: certPem,
  [`${stem}.key`]: keyPem,
});

/** The root of all trust. No key in it is ever replaced. */
export async function authorityFiles(identity: Identity, present: Files, nowMs: number): Promise<Files> {
  const files = { [SIGNING_KEY]: present[SIGNING_KEY] ?? newRsaKey(), [SERVICE_CIDR]: identity.serviceCidr };
  for (const stem of AUTHORITIES) {
    const term = { nowMs, lifetimeMs: AUTHORITY_LIFETIME_MS };
    const pair = await ensureAuthority(`${identity.name} ${stem}`, pairIn(present, stem), term).catch(
      (cause: unknown) => {
        throw new Error(`${stem}.crt or ${stem}.key of the authority's Secret is damaged; restore it`, { cause });
      },
    );
    Object.assign(files, filesFor(stem, pair));
  }
  return files;
}

interface Contents {
  /** Files of the authority that this part may have. */
  readonly shared: readonly string[];
  readonly leaves: Readonly<Record<string, readonly [AuthorityName, CertificateSubject]>>;
}

function certificateIn(files: Files, stem: string): X509Certificate | undefined {
  try {
    return new X509Certificate(files[`${stem}.crt`] ?? '');
  } catch {
    return undefined;
  }
}

/**
 * The first version of vcsync issued client certificates that name no gateway. An API server cuts its connections when
 * it loads another, so an upgrade keeps the one in use, and the gateway's certificate pins it. The pin outlasts that
 * certificate's renewal, since the API server needs a few minutes to load the next.
 */
export function oldClientPin(
  hosts: { api: string; gateway: string },
  present: { controlPlane: Files; syncer: Files },
): string | undefined {
  const client = certificateIn(present.controlPlane, KUBELET_CLIENT);
  // In Secrets that were copied from another release, the servers' certificates have that release's names.
  const isOurs = certificateIn(present.controlPlane, 'apiserver')?.checkHost(hosts.api, { wildcards: false });
  if (client && isOurs && gatewayOrganizationIn(client) === undefined) return clientPin(client);
  const gateway = certificateIn(present.syncer, 'gateway');
  return gateway?.checkHost(hosts.gateway) ? clientPinIn(gateway) : undefined;
}

function contentsOf(identity: Identity): Record<Exclude<SecretPart, 'authority'>, Contents> {
  const { apiHosts, gatewayHost } = identity;
  const organizations = [gatewayOrganization(gatewayHost)];
  return {
    'control-plane': {
      // The controller manager signs the tenant's certificate requests with ca.key.
      shared: [...AUTHORITIES.map((stem) => `${stem}.crt`), 'ca.key', SIGNING_KEY, SERVICE_CIDR],
      leaves: {
        apiserver: ['ca', { commonName: 'kube-apiserver', hosts: apiHosts }],
        'controller-manager': ['ca', { commonName: 'system:kube-controller-manager' }],
        etcd: ['etcd-ca', { commonName: 'etcd', hosts: ['127.0.0.1'], isPeer: true }],
        'etcd-client': ['etcd-ca', { commonName: 'kube-apiserver-etcd-client' }],
        'front-proxy-client': ['front-proxy-ca', { commonName: 'front-proxy-client' }],
        [KUBELET_CLIENT]: ['gateway-ca', { commonName: 'kube-apiserver-kubelet-client', organizations }],
      },
    },
    syncer: {
      shared: ['ca.crt', 'gateway-ca.crt'],
      leaves: {
        client: ['ca', { commonName: 'vcsync', organizations: [MASTERS] }],
        gateway: [
          'gateway-ca',
          {
            commonName: 'vcsync-gateway',
            hosts: [gatewayHost],
            organizations,
            organizationalUnit: identity.oldClientPin,
          },
        ],
      },
    },
    kubeconfig: { shared: ['ca.crt'], leaves: { admin: ['ca', { commonName: 'admin', organizations: [MASTERS] }] } },
  };
}

/** A kubeconfig for the tenant's administrator, from the files of the `kubeconfig` part. */
export function adminKubeconfig(name: string, files: Files, url: string, serverName?: string): string {
  const [caPem = '', certPem = '', keyPem = ''] = [files['ca.crt'], files['admin.crt'], files['admin.key']];
  return formatKubeconfig(name, 'admin', { url, caPem, certPem, keyPem }, serverName);
}

/** What one part's Secret should hold. Whatever still serves is kept, so that with nothing due it equals `present`. */
export async function derivedFiles(
  part: Exclude<SecretPart, 'authority'>,
  { identity, roots, present }: { identity: Identity; roots: Files; present: Files },
  term: Validity,
): Promise<Files> {
  const { shared, leaves } = contentsOf(identity)[part];
  const files = Object.fromEntries(shared.map((file) => [file, roots[file] ?? '']));
  for (const [stem, [by, subject]] of Object.entries(leaves)) {
    const issuer = pairIn(roots, by);
    if (!issuer) throw new Error(`the authority's Secret lacks ${by}`);
    const pair = pairIn(present, stem);
    const certificate = certificateIn(present, stem);
    const isPinned = certificate !== undefined && clientPin(certificate) === identity.oldClientPin;
    const required = isPinned ? { ...subject, organizations: [] } : subject;
    const isKept = pair && isStillValid(pair, required, issuer, term);
    Object.assign(files, filesFor(stem, isKept ? pair : await issueCertificate(subject, issuer, term)));
  }
  if (part !== 'kubeconfig') return files;
  return { ...files, url: identity.url, kubeconfig: adminKubeconfig(identity.name, files, identity.url) };
}
