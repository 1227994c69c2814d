import { X509Certificate } from 'node:crypto';
import { tryParseJson } from '../../json/text.js';
import { listAt, textAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { CONFIG_MAPS } from '../../mirror/resources.js';
import { PEM_CERTIFICATES } from '../tls-files.js';

/** The client certificates with which the tenant's API server may call an extension API server. */
export interface FrontProxyTrust {
  readonly authorities: readonly X509Certificate[];
  /** If empty, any common name is allowed. */
  readonly allowedNames: readonly string[];
}

const AUTHENTICATION = { namespace: 'kube-system', name: 'extension-apiserver-authentication' };
const CLIENT_AUTH = '1.3.6.1.5.5.7.3.2';
/** The tenant can edit the ConfigMap, and each CA can cost a signature check. */
const MAX_AUTHORITIES = 32;

function certificatesIn(pems: string): X509Certificate[] {
  const blocks = pems.match(PEM_CERTIFICATES) ?? [];
  // The API server appends a new CA to those that it has published before.
  return blocks.slice(-MAX_AUTHORITIES).flatMap((pem) => {
    try {
      return new X509Certificate(pem);
    } catch {
      return [];
    }
  });
}

/** Reads what the tenant's API server publishes. It has no authorities if its aggregation layer is not configured. */
export async function readFrontProxyTrust(virtual: Cluster): Promise<FrontProxyTrust> {
  const configMap = await virtual.get(CONFIG_MAPS, AUTHENTICATION);
  const names = tryParseJson(textAt(configMap, 'data', 'requestheader-allowed-names') ?? '[]');
  // A list that cannot be read must not allow every name.
  if (!Array.isArray(names)) return { authorities: [], allowedNames: [] };
  return {
    authorities: certificatesIn(textAt(configMap, 'data', 'requestheader-client-ca-file') ?? ''),
    allowedNames: listAt(names).map((name) => textAt(name) ?? ''),
  };
}

function isUsable(certificate: X509Certificate, nowMs: number): boolean {
  // Despite its name, this lists the extended key usages. It is undefined if the certificate does not limit them.
  const usages = certificate.keyUsage as string[] | undefined;
  const isCurrent = Date.parse(certificate.validFrom) <= nowMs && nowMs <= Date.parse(certificate.validTo);
  return isCurrent && (usages?.includes(CLIENT_AUTH) ?? true);
}

function isIssuedBy(certificate: X509Certificate, issuer: X509Certificate, nowMs: number): boolean {
  return (
    issuer.ca && isUsable(issuer, nowMs) && certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey)
  );
}

/**
 * Whether a client's chain, which starts with its own certificate, leads to one of the authorities.
 *
 * The TLS server cannot make this check. The tenant can edit the authorities, so they must never be among the CAs that
 * give access to logs, exec and admission.
 */
export function isTrustedChain(chain: readonly X509Certificate[], trust: FrontProxyTrust, nowMs: number): boolean {
  const [certificate, issuer] = chain;
  if (!certificate || !isUsable(certificate, nowMs)) return false;
  if (trust.authorities.some((authority) => isIssuedBy(certificate, authority, nowMs))) return true;
  return issuer !== undefined && isIssuedBy(certificate, issuer, nowMs) && isTrustedChain(chain.slice(1), trust, nowMs);
}

export function hasAllowedName(certificate: X509Certificate, { allowedNames }: FrontProxyTrust): boolean {
  const commonName = certificate.toLegacyObject().subject.CN;
  return allowedNames.length === 0 || allowedNames.some((name) => name === commonName);
}
