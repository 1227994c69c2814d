import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import type { Extension, Name } from '@peculiar/x509';
import { x509 } from './certificate-library.js';

export interface Credentials {
  readonly certPem: string;
  readonly keyPem: string;
}

export interface ServingCertificate extends Credentials {
  readonly caPem: string;
}

/** A certificate authority whose key never leaves memory. */
export interface Authority {
  readonly caPem: string;
  /** A client certificate that Kubernetes reads as this user in these groups. */
  issueClient(user: string, groups?: readonly string[]): Promise<Credentials>;
  /** A certificate for 127.0.0.1, localhost and any further names or addresses. */
  issueServing(hosts?: readonly string[]): Promise<ServingCertificate>;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;

export async function createAuthority(name: string): Promise<Authority> {
  const caKeys = await generateKeys();
  const validity = { notBefore: new Date(Date.now() - HOUR_MS), notAfter: new Date(Date.now() + 365 * 24 * HOUR_MS) };
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity,
    name: subjectOf(`vcsync sandbox CA ${name}`),
    keys: caKeys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  const caPem = `${ca.toString('pem')}\n`;

  async function issue(subject: Name, extensions: Extension[]): Promise<Credentials> {
    const keys = await generateKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      ...validity,
      subject,
      issuer: ca.subjectName,
      publicKey: keys.publicKey,
      signingKey: caKeys.privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true), ...extensions],
    });
    return { certPem: `${certificate.toString('pem')}\n`, keyPem: pemOf(keys.privateKey) };
  }

  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  return {
    caPem,
    issueClient: (user, groups) => issue(subjectOf(user, groups), [new x509.ExtendedKeyUsageExtension([clientAuth])]),
    issueServing: async (hosts = []) => ({
      caPem,
      ...(await issue(subjectOf('localhost'), [
        // etcd's JSON gateway presents the serving certificate to etcd itself, as a client.
        new x509.ExtendedKeyUsageExtension([serverAuth, clientAuth]),
        new x509.SubjectAlternativeNameExtension(
          ['127.0.0.1', 'localhost', ...hosts].map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
        ),
      ])),
    }),
  };
}

/** A certificate for 127.0.0.1 from a CA of its own, for an admission webhook or a TLS proxy. */
export async function createServingCertificate(hosts?: readonly string[]): Promise<ServingCertificate> {
  return (await createAuthority('serving')).issueServing(hosts);
}

/** A private key for signing service-account tokens. */
export async function createSigningKey(): Promise<string> {
  return pemOf((await generateKeys()).privateKey);
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function pemOf(privateKey: webcrypto.CryptoKey): string {
  return KeyObject.from(privateKey).export({ type: 'sec1', format: 'pem' }).toString();
}

function subjectOf(commonName: string, organizations: readonly string[] = []): Name {
  return new x509.Name([
    ...organizations.map((utf8String) => ({ O: [{ utf8String }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
}
