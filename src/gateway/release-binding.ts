import type { X509Certificate } from 'node:crypto';

// A release that was cloned from another has the same CA, so the CA alone does not tell their API servers apart. The
// subjects of the certificates do. These two prefixes are a stored format.

const ORGANIZATION_PREFIX = 'vcsync:gateway:';
const UNIT_PREFIX = 'vcsync:client-sha256:';

function subjectField(certificate: X509Certificate | undefined, key: string, prefix: string): string | undefined {
  const line = certificate?.subject.split('\n').find((one) => one.startsWith(`${key}=${prefix}`));
  return line?.slice(`${key}=`.length);
}

/** The organization (O) that ties a certificate to the gateway at one host name. */
export function gatewayOrganization(host: string): string {
  return ORGANIZATION_PREFIX + host;
}

export function gatewayOrganizationIn(certificate: X509Certificate | undefined): string | undefined {
  return subjectField(certificate, 'O', ORGANIZATION_PREFIX);
}

/** The organizational unit (OU) with which a gateway's certificate accepts one client that lacks the organization. */
export function clientPin(client: X509Certificate): string {
  return UNIT_PREFIX + client.fingerprint256.replaceAll(':', '').toLowerCase();
}

export function clientPinIn(gateway: X509Certificate | undefined): string | undefined {
  return subjectField(gateway, 'OU', UNIT_PREFIX);
}

/**
 * Whether the client belongs to this gateway. A gateway certificate without the organization, such as a manually issued
 * one, accepts clients without it.
 */
export function isClientOf(client: X509Certificate, gateway: X509Certificate, gatewayHost: string): boolean {
  const organization = gatewayOrganizationIn(client);
  if (organization !== undefined) return organization === gatewayOrganization(gatewayHost);
  return gatewayOrganizationIn(gateway) === undefined || clientPinIn(gateway) === clientPin(client);
}
