import { createPrivateKey, createPublicKey, generateKeyPairSync, webcrypto, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Extension, Name } from '@peculiar/x509';
import { x509 } from '../../sandbox/certificate-library.js';

/** Both in PEM. */
export interface Pair {
  readonly certificate: string;
  readonly key: string;
}

export interface Subject {
  readonly commonName: string;
  readonly group?: string | undefined;
  readonly unit?: string | undefined;
  /** DNS names and IP addresses to serve. With none, it is a client's certificate. */
  readonly hosts?: readonly string[];
  /** A server that is a client too. */
  readonly isPeer?: boolean;
}

export interface Term {
  readonly nowMs: number;
  readonly lifetimeMs: number;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** How far the clocks of two machines may differ. */
const SKEW_MS = 3_600_000;

function newKey(): string {
  return generateKeyPairSync('ec', { namedCurve: 'P-256' })
    .privateKey.export({ type: 'sec1', format: 'pem' })
    .toString();
}

/** RSA, since that is all that some readers of service-account tokens know. */
export function newSigningKey(): string {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
}

async function keysOf(pem: string): Promise<webcrypto.CryptoKeyPair> {
  const secret = createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' });
  const open = createPublicKey(pem).export({ type: 'spki', format: 'der' });
  return {
    privateKey: await webcrypto.subtle.importKey('pkcs8', secret, ALGORITHM, false, ['sign']),
    publicKey: await webcrypto.subtle.importKey('spki', open, ALGORITHM, true, ['verify']),
  };
}

function nameOf({ commonName, group, unit }: Subject): Name {
  const fields = Object.entries({ O: group, OU: unit, CN: commonName });
  return new x509.Name(fields.flatMap(([key, text]) => (text ? [{ [key]: [{ utf8String: text }] }] : [])));
}

function validity({ nowMs, lifetimeMs }: Term): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(nowMs - SKEW_MS), notAfter: new Date(nowMs + lifetimeMs) };
}

/** Whether it has more than a third of its term left, and no more than the whole. */
function isFresh(certificate: X509Certificate, { nowMs, lifetimeMs }: Term): boolean {
  const leftMs = Date.parse(certificate.validTo) - nowMs;
  return leftMs > lifetimeMs / 3 && leftMs < lifetimeMs + SKEW_MS;
}

/** A renewed authority keeps its key and its name, so that all who trust the old certificate trust what it signs. */
export async function authority(commonName: string, present: Pair | undefined, term: Term): Promise<Pair> {
  if (present && isFresh(new X509Certificate(present.certificate), term)) return present;
  const key = present?.key ?? newKey();
  const keys = await keysOf(key);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(term),
    keys,
    signingAlgorithm: ALGORITHM,
    name: present ? new x509.X509Certificate(present.certificate).subjectName : nameOf({ commonName }),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key };
}

function namesExtension(hosts: readonly string[]): Extension {
  return new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })));
}

export function stillServes(present: Pair, { hosts, group, unit }: Subject, issuer: Pair, term: Term): boolean {
  try {
    const certificate = new X509Certificate(present.certificate);
    const names = new x509.X509Certificate(present.certificate).getExtension(x509.SubjectAlternativeNameExtension);
    return (
      isFresh(certificate, term) &&
      (group === undefined || certificate.subject.split('\n').includes(`O=${group}`)) &&
      (unit === undefined || certificate.subject.split('\n').includes(`OU=${unit}`)) &&
      certificate.checkPrivateKey(createPrivateKey(present.key)) &&
      certificate.verify(createPublicKey(issuer.key)) &&
      (!hosts || names?.equal(namesExtension(hosts)) === true)
    );
  } catch {
    // What cannot be read is replaced.
    return false;
  }
}

/** The present pair while it is fresh, this issuer's, and for this subject. Otherwise a new one. */
export async function leaf(subject: Subject, issuer: Pair, present: Pair | undefined, term: Term): Promise<Pair> {
  if (present && stillServes(present, subject, issuer, term)) return present;
  const { hosts, isPeer } = subject;
  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  const key = newKey();
  const signer = await keysOf(issuer.key);
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity(term),
    subject: nameOf(subject),
    signingKey: signer.privateKey,
    signingAlgorithm: ALGORITHM,
    issuer: new x509.X509Certificate(issuer.certificate).subjectName,
    publicKey: (await keysOf(key)).publicKey,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(hosts ? [serverAuth, ...(isPeer ? [clientAuth] : [])] : [clientAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(signer.publicKey),
      ...(hosts ? [namesExtension(hosts)] : []),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key };
}
