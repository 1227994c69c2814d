import { createPrivateKey, createPublicKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Extension, Name } from '@peculiar/x509';
import { importEcdsaKey, newEcdsaKey, SIGNING_ALGORITHM } from './keys.js';
import { x509 } from './x509-library.js';

/** A certificate and its private key. */
export interface KeyPair {
  readonly certPem: string;
  readonly keyPem: string;
}

export interface CertificateSubject {
  /** Kubernetes reads this as the user name. */
  readonly commonName: string;
  /** Kubernetes reads these as the user's groups. */
  readonly organizations?: readonly string[] | undefined;
  readonly organizationalUnit?: string | undefined;
  /** The DNS names and IP addresses of a serving certificate. A client certificate omits this. */
  readonly hosts?: readonly string[];
  /** Makes a serving certificate valid for client authentication too. */
  readonly isPeer?: boolean;
}

export interface Validity {
  readonly nowMs: number;
  readonly lifetimeMs: number;
}

/** The largest difference between the clocks of two machines that a certificate tolerates. */
const CLOCK_SKEW_MS = 3_600_000;

function distinguishedName({ commonName, organizations = [], organizationalUnit }: CertificateSubject): Name {
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    ...(organizationalUnit ? [{ OU: [{ utf8String: organizationalUnit }] }] : []),
    { CN: [{ utf8String: commonName }] },
  ]);
}

function alternativeNames(hosts: readonly string[]): Extension {
  return new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })));
}

function validityDates({ nowMs, lifetimeMs }: Validity): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(nowMs - CLOCK_SKEW_MS), notAfter: new Date(nowMs + lifetimeMs) };
}

/** A certificate is renewed in the last third of its lifetime, and also when the configured lifetime was shortened. */
function needsNoRenewal(certificate: X509Certificate, { nowMs, lifetimeMs }: Validity): boolean {
  const leftMs = Date.parse(certificate.validTo) - nowMs;
  return leftMs > lifetimeMs / 3 && leftMs < lifetimeMs + CLOCK_SKEW_MS;
}

/**
 * Creates a self-signed CA, or renews `existing` if it is due. A renewed CA keeps its key and its name, so that clients
 * which trust the old CA certificate also trust the certificates that the renewed CA signs.
 */
export async function ensureAuthority(
  commonName: string,
  existing: KeyPair | undefined,
  validity: Validity,
): Promise<KeyPair> {
  if (existing && needsNoRenewal(new X509Certificate(existing.certPem), validity)) return existing;
  const keyPem = existing?.keyPem ?? newEcdsaKey();
  const keys = await importEcdsaKey(keyPem);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validityDates(validity),
    keys,
    signingAlgorithm: SIGNING_ALGORITHM,
    name: existing ? new x509.X509Certificate(existing.certPem).subjectName : distinguishedName({ commonName }),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certPem: `${certificate.toString('pem')}\n`, keyPem };
}

/** Generates a key, and signs a certificate for it with the CA. */
export async function issueCertificate(subject: CertificateSubject, ca: KeyPair, validity: Validity): Promise<KeyPair> {
  const { hosts, isPeer } = subject;
  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  const keyPem = newEcdsaKey();
  const caKeys = await importEcdsaKey(ca.keyPem);
  const certificate = await x509.X509CertificateGenerator.create({
    ...validityDates(validity),
    subject: distinguishedName(subject),
    signingKey: caKeys.privateKey,
    signingAlgorithm: SIGNING_ALGORITHM,
    issuer: new x509.X509Certificate(ca.certPem).subjectName,
    publicKey: (await importEcdsaKey(keyPem)).publicKey,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(hosts ? [serverAuth, ...(isPeer ? [clientAuth] : [])] : [clientAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(caKeys.publicKey),
      ...(hosts ? [alternativeNames(hosts)] : []),
    ],
  });
  return { certPem: `${certificate.toString('pem')}\n`, keyPem };
}

/** Whether a certificate can stay in use: the CA signed it, it matches its key and the subject, and it is not due. */
export function isStillValid(existing: KeyPair, subject: CertificateSubject, ca: KeyPair, validity: Validity): boolean {
  const { hosts, organizations = [], organizationalUnit } = subject;
  try {
    const certificate = new X509Certificate(existing.certPem);
    const attributes = certificate.subject.split('\n');
    const names = new x509.X509Certificate(existing.certPem).getExtension(x509.SubjectAlternativeNameExtension);
    return (
      needsNoRenewal(certificate, validity) &&
      organizations.every((organization) => attributes.includes(`O=${organization}`)) &&
      (organizationalUnit === undefined || attributes.includes(`OU=${organizationalUnit}`)) &&
      certificate.checkPrivateKey(createPrivateKey(existing.keyPem)) &&
      certificate.verify(createPublicKey(ca.keyPem)) &&
      (!hosts || names?.equal(alternativeNames(hosts)) === true)
    );
  } catch {
    // A certificate or key that cannot be parsed must be replaced.
    return false;
  }
}
